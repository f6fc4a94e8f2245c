"""Makes any environment's observations noisy, biased and late."""

import dataclasses
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from rlrun.config.latency import ERRORS, LatencyConfig
from rlrun.core.noise import Noise
from rlrun.core.observations import CRITIC, MASK, VECTOR, ObservationLayout, Observations
from rlrun.core.tensors import Buffers, Tensors, join_columns, select_rows
from rlrun.latency.link import Link, is_perfect
from rlrun.latency.sensors import Sensor, sensors_of
from rlrun.sim.contract import Env, Spec, Transition, Wrapper


def affects_observations(config: LatencyConfig, spec: Spec) -> bool:
    return any(
        sensor.link.noise or sensor.link.bias or not is_perfect(sensor.key, sensor.link, spec.dt)
        for sensor in sensors_of(config, ObservationLayout(spec.observations))
    )


class SensedEnv(Wrapper):
    """Gives the policy what its sensors report, and the critic the true vector.

    An action mask is a rule and no measurement, so it is never late or noisy.

    Env i follows `variants[i % len(variants)]`. `extra_errors` may add to the configured `noise`
    and `bias`, as [variants, columns].
    """

    def __init__(
        self, inner: Env, variants: Sequence[LatencyConfig], extra_errors: Mapping[str, Tensor]
    ) -> None:
        super().__init__(inner)
        obs_layout, size = ObservationLayout(inner.spec.observations), inner.batch.size
        self.spec = dataclasses.replace(
            inner.spec, critic_width=inner.spec.critic_width or obs_layout.width
        )
        by_variant = [sensors_of(variant, obs_layout) for variant in variants]
        self._sensors = by_variant[0]
        self._columns = [torch.tensor(sensor.columns, dtype=torch.long) for sensor in self._sensors]
        self._is_divided = sum(sensor.part == VECTOR for sensor in self._sensors) > 1
        self._original_order = torch.cat(self._columns).argsort()
        is_real = torch.tensor(obs_layout.columns_of("real"), dtype=torch.bool)

        self._sizes: Tensors = {}  # of each error that there is, for each env and column
        for kind in ERRORS:
            sizes = torch.tensor([_by_column(each, kind, obs_layout.width) for each in by_variant])
            if kind in extra_errors:
                sizes = sizes.hypot(extra_errors[kind].to(sizes))
            if kind in extra_errors or any(getattr(x.link, kind) for y in by_variant for x in y):
                self._sizes[kind] = (sizes * is_real)[torch.arange(size) % len(variants)]
        biases = {"bias": torch.zeros(size, obs_layout.width)} if "bias" in self._sizes else {}
        self.episode = Buffers(biases)

        self._links = []
        for columns, same in zip(self._columns, zip(*by_variant, strict=True), strict=True):
            smooth = is_real[columns] if same[0].part == VECTOR else None
            self._links.append(
                Link(same[0].key, [s.link for s in same], self.spec.dt, size, smooth)
            )
        of_mask = obs_layout.space.leaves_of_mask(self.spec.actions)
        is_mask = [leaf in of_mask for leaf in obs_layout.columns]
        self._is_mask_column = torch.tensor(is_mask) if of_mask else None

        blank = obs_layout.blank(size)
        self._states = [
            Buffers(state) for state in self._started(blank, Noise(size, 1, self.batch.device))
        ]
        self.links = nn.ModuleList(self._states)

    def reset(self, noise: Noise) -> Observations:
        true = self.inner.reset(noise)
        self.episode.assign(self._new_biases(noise))
        states = self._started(true, noise)
        self._assign(states)
        return self._reported(states, true)

    def receive(self, noise: Noise) -> Transition:
        step = self.inner.receive(noise)
        parts = self._measured(step.final_obs, noise, "noise")
        states = [
            link.advanced(state.tensors, part, noise)
            for link, state, part in zip(self._links, self._states, parts, strict=True)
        ]
        obs = final_obs = self._reported(states, step.final_obs)
        if self.batch.autoreset:
            done = step.done
            self.episode.assign(select_rows(done, self._new_biases(noise), self.episode.tensors))
            started = self._started(step.obs, noise)
            obs = select_rows(done, self._reported(started, step.obs), final_obs)
            states = [
                link.restarted(state, first, done)
                for link, state, first in zip(self._links, states, started, strict=True)
            ]
        self._assign(states)
        return step._replace(obs=obs, final_obs=final_obs)

    def _started(self, true: Observations, noise: Noise) -> list[Tensors]:
        parts = zip(self._links, self._measured(true, noise, "first noise"), strict=True)
        return [link.started(part, noise, is_first_turn=True) for link, part in parts]

    def _new_biases(self, noise: Noise) -> Tensors:
        if (sizes := self._sizes.get("bias")) is None:
            return {}
        return {"bias": sizes * noise.normal("latency/bias", sizes.shape[1])}

    def _measured(self, true: Observations, noise: Noise, purpose: str) -> list[Tensor]:
        """Each sensor's share of the observation, with its errors."""
        if (sizes := self._sizes.get("noise")) is not None:
            draws = noise.normal(f"latency/{purpose}", sizes.shape[1])
            true = true | {VECTOR: true[VECTOR] + sizes * draws}
        if "bias" in self._sizes:
            true = true | {VECTOR: true[VECTOR] + self.episode.tensors["bias"]}
        return [
            true[VECTOR].index_select(1, columns)
            if sensor.part == VECTOR and self._is_divided
            else true[sensor.part]
            for sensor, columns in zip(self._sensors, self._columns, strict=True)
        ]

    def _reported(self, states: list[Tensors], true: Observations) -> Observations:
        obs, vector = {}, []
        for sensor, link, state in zip(self._sensors, self._links, states, strict=True):
            if sensor.part == VECTOR:
                vector.append(link.output(state))
            else:
                obs[sensor.part] = link.output(state)
        if vector:
            joined = join_columns(vector)
            obs[VECTOR] = (
                joined.index_select(1, self._original_order) if self._is_divided else joined
            )
        if self._is_mask_column is not None:
            obs[VECTOR] = torch.where(self._is_mask_column, true[VECTOR], obs[VECTOR])
        if MASK in true:
            obs[MASK] = true[MASK]
        if self.spec.critic_width:
            obs[CRITIC] = true[CRITIC] if CRITIC in true else true[VECTOR]
        return obs

    def _assign(self, states: list[Tensors]) -> None:
        for buffers, state in zip(self._states, states, strict=True):
            buffers.assign(state)


def _by_column(sensors: Sequence[Sensor], error: str, width: int) -> list[float]:
    sizes = {column: getattr(sensor.link, error) for sensor in sensors for column in sensor.columns}
    return [float(sizes[column]) for column in range(width)]
