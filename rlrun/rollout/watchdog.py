"""Notices non-finite observations and rewards inside a step, without a trip to the host."""

import torch
from torch import Tensor

from rlrun.errors import RunError
from rlrun.frames import CRITIC, VECTOR, Frame, FrameLayout
from rlrun.sim.contract import Env, Transition
from rlrun.tensors import join_columns


class Watchdog:
    """Keeps each env's latest values until they hold a fault, and from then on as the evidence."""

    def __init__(self, env: Env, activity: str) -> None:
        frames, size = FrameLayout(env.spec.observations), env.batch.size
        self._activity = activity
        self._has_resets = env.batch.autoreset
        names = {
            VECTOR: [frames.describe_column(column) for column in range(frames.width)],
            CRITIC: [f"critic observation[{column}]" for column in range(env.spec.critic_width)],
        }
        for key, leaf in frames.images.items():
            names[key] = [f"image '{leaf.name}'"] if leaf.wire_dtype == "float32" else []
        self._keys = [key for key, columns in names.items() if columns]
        seen = [name for key in self._keys for name in names[key]]
        after_reset = [f"{name} after a reset" for name in seen if self._has_resets]
        self._names = [*seen, "reward", *after_reset]
        self._evidence = torch.zeros(size, len(self._names))
        self._is_sound = torch.ones(size, dtype=torch.bool)
        self._sound_steps = torch.zeros(size, dtype=torch.int32)
        self._steps_before = 0
        # A look at the bytes takes a fraction of the time, which counts after every host step.
        self._flags = self._is_sound.numpy() if self._is_sound.is_cpu else None

    def restart(self, steps_before: int = 0) -> None:
        self._steps_before = steps_before
        self._is_sound.fill_(True)
        self._sound_steps.zero_()

    def watch(self, step: Transition, counts: Tensor | None = None) -> None:
        """Look at a step's results: all rows, or those where the boolean `counts` holds."""
        after_reset = self._columns(step.frame) if self._has_resets else []
        values = join_columns(
            [*self._columns(step.final_frame), step.reward[:, None], *after_reset]
        )
        self._evidence.copy_(torch.where(self._is_sound[:, None], values, self._evidence))
        # x - x is 0 for a finite x and NaN for any other, and the sum of those cannot overflow.
        is_fine = (values - values).sum(1) == 0
        self._is_sound &= is_fine if counts is None else is_fine | ~counts
        self._sound_steps += self._is_sound

    def check(self) -> None:
        """Raise if anything since the restart was not finite."""
        if self._is_sound.all() if self._flags is None else 0 not in self._flags.tobytes():
            return
        env = int(self._sound_steps.masked_fill(self._is_sound, 2**31 - 1).argmin())
        step = self._steps_before + int(self._sound_steps[env]) + 1
        raise self._fault(env, self._evidence[env], f"step {step}")

    def check_first(self, frame: Frame) -> None:
        """Raise if the frame that a `reset` returned is not finite."""
        if self._keys and not self._evidence.is_meta:
            values = join_columns(self._columns(frame))
            for env in (~values.isfinite()).any(1).nonzero().flatten().tolist():
                raise self._fault(env, values[env], "its first reset")

    def _fault(self, env: int, values: Tensor, when: str) -> RunError:
        column = int((~values.isfinite()).nonzero()[0])
        return RunError(
            f"Env {env} returned {float(values[column])} as its {self._names[column]} "
            f"at {when} of {self._activity}."
        )

    def _columns(self, frame: Frame) -> list[Tensor]:
        parts = [frame[key] for key in self._keys]
        return [
            part if part.dim() == 2 else part.flatten(1).mean(1, keepdim=True) for part in parts
        ]
