"""Notices non-finite values and empty action masks inside a step, without a trip to the host."""

import torch
from torch import Tensor

from rlrun.core.actions import ActionLayout
from rlrun.core.observations import CRITIC, MASK, VECTOR, ObservationLayout, Observations
from rlrun.core.tensors import join_columns
from rlrun.errors import RunError
from rlrun.sim.contract import Env, Transition


class Watchdog:
    """Keeps each env's latest values, and freezes them at the first one that is not finite.

    Nothing clears a fault, so it can be reported long after the step that met it.
    """

    def __init__(self, env: Env, activity: str, is_masked: bool) -> None:
        obs_layout, size = ObservationLayout(env.spec.observations), env.batch.size
        self._env, self._activity = env, activity
        self._has_resets, self._is_phased = env.batch.autoreset, env.spec.is_phased
        names = {
            VECTOR: [obs_layout.describe_column(column) for column in range(obs_layout.width)],
            CRITIC: [f"critic observation[{column}]" for column in range(env.spec.critic_width)],
        }
        for key, leaf in obs_layout.images.items():
            names[key] = [f"image '{leaf.name}'"] if leaf.wire_dtype == "float32" else []
        self._keys = [key for key, columns in names.items() if columns]
        seen = [name for key in self._keys for name in names[key]]
        after_reset = [f"{name} after a reset" for name in seen if self._has_resets]
        self._actions = ActionLayout(env.spec.actions) if is_masked else None
        self._names = [*seen, "reward", *after_reset, *[MASK] * is_masked]
        self._evidence = torch.zeros(size, len(self._names))
        self._is_sound = torch.ones(size, dtype=torch.bool)
        self._sound_steps = torch.zeros(size, dtype=torch.int32)
        # A look at the bytes takes a fraction of the time, which counts after every host step.
        self._flags = self._is_sound.numpy() if self._is_sound.is_cpu else None

    @property
    def has_fault(self) -> Tensor:
        has_fault, envs_own = ~self._is_sound.all(), self._env.has_fault()
        return has_fault if envs_own is None else has_fault | envs_own

    def count_from(self, steps: int) -> None:
        self._sound_steps.fill_(steps)

    def watch_reset(self, obs: Observations) -> None:
        """Check the observation that a `reset` returned, and count the steps from there."""
        self._sound_steps.masked_fill_(self._is_sound.all(), -1)
        seen, mask = self._columns(obs), self._mask_column(obs)
        unseen = self._evidence[:, sum(part.shape[1] for part in (*seen, *mask)) :]
        self._keep(join_columns([*seen, torch.zeros_like(unseen), *mask]))

    def watch(self, step: Transition, counts: Tensor | None = None) -> None:
        """Look at a step's results: all rows, or those where the boolean `counts` holds."""
        after_reset = self._columns(step.obs) if self._has_resets else []
        mask = self._mask_column(step.obs)
        if mask and not self._has_resets:  # an episode may end because nothing is left to do
            mask = [mask[0].masked_fill(step.done.unsqueeze(1), 0.0)]
        values = [*self._columns(step.final_obs), step.reward.unsqueeze(1), *after_reset, *mask]
        self._keep(join_columns(values), counts)

    def check(self) -> None:
        """Raise if anything so far was not finite, or if the physics has met a fault."""
        if self._flags is None and self._is_sound.is_meta:
            return
        if self._is_phased:
            self._env.check()
        if self._is_sound.all() if self._flags is None else 0 not in self._flags.tobytes():
            return
        env = int(self._sound_steps.masked_fill(self._is_sound, 2**31 - 1).argmin())
        step, values = int(self._sound_steps[env]) + 1, self._evidence[env]
        column = int((~values.isfinite()).nonzero()[0])
        moment = f"at {f'step {step}' if step else 'its first reset'} of {self._activity}"
        if self._names[column] == MASK:
            raise RunError(
                f"Env {env} gave an action mask that allows no action {moment}. Have it end the "
                "episode there, or always allow one action, such as doing nothing."
            )
        raise RunError(
            f"Env {env} returned {float(values[column])} as its {self._names[column]} {moment}."
        )

    def check_first(self, obs: Observations) -> None:
        self.watch_reset(obs)
        self.check()

    def _keep(self, values: Tensor, counts: Tensor | None = None) -> None:
        self._evidence.copy_(torch.where(self._is_sound.unsqueeze(1), values, self._evidence))
        # x - x is 0 for a finite x and NaN for any other, and the sum of those cannot overflow.
        is_fine = (values - values).sum(1) == 0
        self._is_sound &= is_fine if counts is None else is_fine | ~counts
        self._sound_steps += self._is_sound

    def _mask_column(self, obs: Observations) -> list[Tensor]:
        """NaN for a mask that is empty."""
        if not self._actions:
            return []
        return [torch.where(self._actions.has_no_choice(obs[MASK]), torch.nan, 0.0).unsqueeze(1)]

    def _columns(self, obs: Observations) -> list[Tensor]:
        parts = [obs[key] for key in self._keys]
        return [
            part if part.dim() == 2 else part.flatten(1).mean(1, keepdim=True) for part in parts
        ]
