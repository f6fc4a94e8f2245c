"""One signal's way through sampling, loss and delay, as part of a step."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rlrun.config.latency import LinkConfig
from rlrun.config.span import Steps, in_steps
from rlrun.core.noise import Noise
from rlrun.core.tensors import Tensors, per_row, select_rows
from rlrun.latency import delay

_SCHEDULE = ("lag", "turns", "phase")


def link_steps(key: str, config: LinkConfig, dt: float | None) -> tuple[Steps, float]:
    """A link's lag, and the steps from one of its samples to the next."""
    period = in_steps(f"{key}.sample_period", config.sample_period, dt).high
    return in_steps(f"{key}.lag", config.lag, dt), max(period, 1.0)


def is_perfect(key: str, config: LinkConfig, dt: float | None) -> bool:
    lag, period = link_steps(key, config, dt)
    return lag.high == 0 and period == 1 and config.drop_prob == 0


class Link:
    """Pure functions of a state that the caller keeps.

    Env i has the lag of `variants[i % len(variants)]`; the other options are the first variant's.
    `smooth` marks the columns that interpolate at a fractional lag, if any do.
    """

    def __init__(
        self,
        key: str,
        variants: Sequence[LinkConfig],
        dt: float | None,
        num_envs: int,
        smooth: Tensor | None,
    ) -> None:
        self._key, self._config, self._smooth = key, variants[0], smooth
        lags = [link_steps(key, variant, dt)[0] for variant in variants]
        self._period = link_steps(key, self._config, dt)[1]
        self._depth = max(lag.depth for lag in lags) + 1
        self._all_whole = all(lag.whole for lag in lags)
        self._is_oldest = self._all_whole and all(lag.low == self._depth - 1 for lag in lags)
        self._is_drawn = any(lag.low != lag.high for lag in lags)
        self._is_redrawn = self._is_drawn and self._config.hold_prob < 1
        rows = [lags[env % len(lags)] for env in range(num_envs)]
        self._low, self._high, self._whole = (
            torch.tensor(column) for column in zip(*rows, strict=True)
        )

    def started(self, frame: Tensor, noise: Noise, is_first_turn: bool) -> Tensors:
        """The state at an episode's start, with `frame` throughout the history.

        A sensor's first frame is also its first turn. An actuator's comes with its first action.
        """
        turns = torch.full_like(self._low, is_first_turn, dtype=torch.long)
        state = {"history": delay.filled(frame, self._depth)}
        if self._period > 1:
            state["age"] = turns
        if self._is_drawn:
            state["lag"] = self._candidates(noise, "first lag")
        if self._is_redrawn:
            staggered = self._config.per_env and self._config.per_env_phase
            latest = max(self._config.update_period - 1, 0) * staggered
            phase = delay.whole_between(0, latest, self._uniform(noise, "phase")).long()
            state |= {"turns": turns, "phase": phase}
        return state

    def advanced(self, state: Tensors, frame: Tensor, noise: Noise) -> Tensors:
        config, after = self._config, dict(state)
        held = state["history"][:, 0]
        if self._period > 1:
            age = state["age"].double() + 1e-6  # so that 3 / 1.5 does not fall short of 2
            samples = (age / self._period).floor() > ((age - 1) / self._period).floor()
            frame = torch.where(per_row(samples, frame), frame, held)
            after["age"] = state["age"] + 1
        if config.drop_prob:
            lost = noise.uniform(f"{self._key}/drop", 1)[:, 0] < config.drop_prob
            frame = torch.where(per_row(lost, frame), held, frame)
        after["history"] = delay.pushed(state["history"], frame)
        if self._is_redrawn:
            draw = self._uniform(noise, "hold")
            changes = delay.takes_new_lag(
                state["turns"], state["phase"], draw, config.hold_prob, config.update_period
            )
            after["lag"] = torch.where(changes, self._candidates(noise, "lag"), state["lag"])
            after["turns"] = state["turns"] + 1
        return after

    def output(self, state: Tensors) -> Tensor:
        if self._is_oldest:
            return state["history"][:, -1]
        lags = state.get("lag", self._high)
        if self._all_whole or self._smooth is None:
            return delay.frames_at(state["history"], lags.ceil().long())
        return delay.frames_between(state["history"], lags, self._smooth)

    def arrivals(self, state: Tensors) -> tuple[Tensor, Tensor, Tensor]:
        """The value at a step's start, the one at its end, and the share that the first lasts."""
        history, lags = state["history"], state.get("lag", self._high)
        earlier, latest = (delay.frames_at(history, x.long()) for x in (lags.ceil(), lags.floor()))
        return earlier, latest, lags - lags.floor()

    def restarted(self, state: Tensors, started: Tensors, done: Tensor) -> Tensors:
        """`state` with the `started` one where `done`. A schedule that all envs share goes on."""
        shared = {} if self._config.per_env else {k: state[k] for k in _SCHEDULE if k in state}
        return select_rows(done, started | shared, state)

    def _candidates(self, noise: Noise, purpose: str) -> Tensor:
        draw = self._uniform(noise, purpose)
        whole = delay.whole_between(self._low, self._high, draw)
        return torch.where(self._whole, whole, torch.lerp(self._low, self._high, draw))

    def _uniform(self, noise: Noise, purpose: str) -> Tensor:
        draws = noise.uniform(f"{self._key}/{purpose}", 1)[:, 0]
        return draws if self._config.per_env else draws[:1].expand_as(draws)
