"""Makes any environment's actions late."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rlrun.config.keys import spell
from rlrun.config.latency import ActionLinkConfig
from rlrun.core.actions import ActionLayout
from rlrun.core.noise import Noise
from rlrun.core.observations import MASK, Observations
from rlrun.core.spaces import Space
from rlrun.core.tensors import Buffers, Tensors
from rlrun.errors import UsageError
from rlrun.latency.link import Link, link_steps
from rlrun.sim.contract import Env, Spec, Transition, Wrapper

KEY = "latency.action"


def initial_action(space: Space, given: float | Sequence[float] | None) -> list[list[float]]:
    """For each leaf, the values that its actuators get until the first action arrives."""
    total = sum(leaf.size for leaf in space.leaves)
    values = list(given) if isinstance(given, Sequence) else [given] * total
    if len(values) != total:
        raise UsageError(f"{KEY}.initial={spell(given)} must be one value, or a list of {total}.")
    remaining, parts = iter(values), []
    for leaf in space.leaves:
        part = []
        for low, high, value in zip(leaf.low, leaf.high, remaining, strict=False):
            if value is None:
                value = min(max(0.0, low), high) if leaf.kind in ("real", "integer") else low
            # Bounds are often float32, in which 0.2 is not the 0.2 that the user typed.
            nearest = min(max(value, low), high)
            if abs(nearest - value) > 1e-6 * abs(value) or (leaf.kind != "real" and value % 1):
                kind = "values" if leaf.kind == "real" else "whole numbers"
                raise UsageError(
                    f"{KEY}.initial={spell(given)} is outside the action space, "
                    f"which takes {kind} from {low:g} to {high:g}."
                )
            part.append(nearest)
        parts.append(part)
    return parts


def splits_steps(variants: Sequence[ActionLinkConfig], spec: Spec) -> bool:
    """Whether actions will arrive in the middle of a step, and this env can take them there."""
    return spec.substeps > 0 and not all(link_steps(KEY, x, spec.dt)[0].whole for x in variants)


class ActuatedEnv(Wrapper):
    """Passes each action on when it arrives. Env i follows `variants[i % len(variants)]`.

    One that is masked by the time it arrives gives way to the first that is allowed.
    """

    def __init__(self, inner: Env, variants: Sequence[ActionLinkConfig]) -> None:
        super().__init__(inner)
        action_layout, size = ActionLayout(self.spec.actions), self.batch.size
        self._initial = action_layout.encode(initial_action(self.spec.actions, variants[0].initial))
        smooth = torch.tensor([leaf.kind == "real" for leaf in action_layout.columns])
        self._link = Link(KEY, variants, self.spec.dt, size, smooth)
        self.state = Buffers(self._started(Noise(size, 1, self.batch.device)))
        self._action_layout = action_layout
        masks = {MASK: self.spec.blank(size)[MASK]} if self.spec.actions.mask else {}
        self.latest = Buffers(masks)

    def reset(self, noise: Noise) -> Observations:
        self.state.assign(self._started(noise))
        obs = self.inner.reset(noise)
        self.latest.assign(obs)
        return obs

    def send(self, action: Tensor, noise: Noise) -> None:
        state = self._link.advanced(self.state.tensors, action, noise)
        if self.batch.has_late_actions:
            earlier, latest, delay = self._link.arrivals(state)
            self.inner.send_late(self._legal(earlier), self._legal(latest), delay, noise)
        else:
            self.inner.send(self._legal(self._link.output(state)), noise)
        self.state.assign(state)

    def receive(self, noise: Noise) -> Transition:
        step = self.inner.receive(noise)
        self.latest.assign(step.obs)
        if self.batch.autoreset:
            self.state.assign(
                self._link.restarted(self.state.tensors, self._started(noise), step.done)
            )
        return step

    def _legal(self, action: Tensor) -> Tensor:
        if not self.spec.actions.mask:
            return action
        return self._action_layout.made_legal(action, self.latest.tensors[MASK])

    def _started(self, noise: Noise) -> Tensors:
        initial = self._initial.expand(self.batch.size, -1)
        return self._link.started(initial, noise, is_first_turn=False)
