"""Plays one whole episode in every env of a batch, with deterministic actions."""

from collections import deque
from collections.abc import Callable

import torch

from rlrun.engine import Readback, Step, is_asynchronous
from rlrun.frames import VECTOR
from rlrun.noise import Noise
from rlrun.policy import Policy
from rlrun.policy.normalizer import Tally
from rlrun.rollout.stepper import Stepper
from rlrun.rollout.watchdog import Watchdog
from rlrun.seeds import Stream
from rlrun.sim.contract import Env
from rlrun.tensors import Buffers, Tensors

# Between blocks, the host draws the next random numbers and asks if any episode is still running.
_STEPS_PER_BLOCK = 25
_STEPS_PER_QUEUED_BLOCK = 250


class Episodes:
    """A finished episode adds nothing more to its return, its length or the tally.

    `weights` replaces the policy's own, as one set or one for each env. Runs of `repeat`
    neighbouring envs share their start state and all their noise. `prepare` is the first thing
    that each `play` does within a step.
    """

    def __init__(
        self,
        env: Env,
        policy: Policy,
        activity: str,
        weights: Tensors | None = None,
        tally: Tally | None = None,
        repeat: int = 1,
        prepare: Callable[[], None] = lambda: None,
    ) -> None:
        size, device = env.batch.size, env.batch.device
        self._env, self._policy, self._prepare = env, policy, prepare
        self._weights, self._tally = weights, tally
        # A GPU always has the next block in its queue while the host looks at the one before.
        self._blocks_ahead = int(is_asynchronous(device) and not env.is_external)
        block = _STEPS_PER_QUEUED_BLOCK if self._blocks_ahead else _STEPS_PER_BLOCK
        self._first_noise = Noise(size, 1, device, repeat)
        self._noise = Noise(size, block, device, repeat)
        with torch.device(device):
            self.watchdog = Watchdog(env, activity)
            self._frame = Buffers(policy.frames.blank(size))
            self._memory = Buffers(policy.fresh_memory(self._frame.tensors))
            self.is_running = torch.ones(size, dtype=torch.bool)
            self.returns = torch.zeros(size, dtype=torch.float64)
            self.lengths = torch.zeros(size, dtype=torch.int32)
        self._starter = Step(self._start)
        self._stepper = Stepper(env, self._noise, self.watchdog, self._act, self._record)
        self.engine_steps = [self._stepper.step, *([] if env.is_external else [self._starter])]

    def play(self, stream: Stream, limit: int) -> None:
        """Fill `returns` and `lengths` in up to `limit` steps, with randomness from `stream` alone.

        The caller must look at the `watchdog` before it trusts them.
        """
        block = self._noise.steps
        self._first_noise.draw(*stream, "reset")
        self._noise.draw(*stream, 0)
        if self._env.is_external:
            self._start()
        else:
            self._starter.run(1)
        looks: deque[Readback] = deque()
        for step in range(0, limit, block):
            if step:
                looks.append(Readback(self.is_running))
                if len(looks) > self._blocks_ahead and not looks.popleft().wait().any():
                    break
                self._noise.draw(*stream, step)
            self._stepper.run(min(block, limit - step))

    def _start(self) -> None:
        self._prepare()
        frame = self._env.reset(self._first_noise)
        self.watchdog.watch_reset(frame)
        self._frame.assign(frame)
        self._memory.assign(self._policy.fresh_memory(frame))
        self.is_running.fill_(True)
        self.returns.zero_()
        self.lengths.zero_()

    def _act(self) -> None:
        frame = self._frame.tensors
        command, memory = self._policy.forward(frame, self._memory.tensors, self._weights)
        if self._tally:
            self._tally.add(frame[VECTOR], self.is_running)
        self._memory.assign(memory)
        self._env.send(command, self._noise)

    def _record(self) -> None:
        step = self._env.receive(self._noise)
        self.watchdog.watch(step, self.is_running)
        self.returns += torch.where(self.is_running, step.reward, 0.0)
        self.lengths += self.is_running
        self.is_running &= ~step.done
        self._frame.assign(step.frame)
