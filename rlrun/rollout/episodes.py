"""Plays one whole episode in every env of a batch, with deterministic actions."""

import torch
from torch import Tensor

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
_BLOCK = 25


class Episodes:
    """A finished episode adds nothing more to its return, its length or the tally.

    `weights` replaces the policy's own, as one set or one for each env. Runs of `repeat`
    neighbouring envs share their start state and all their noise.
    """

    def __init__(
        self,
        env: Env,
        policy: Policy,
        limit: int,
        activity: str,
        weights: Tensors | None = None,
        tally: Tally | None = None,
        repeat: int = 1,
    ) -> None:
        size, device = env.batch.size, env.batch.device
        self._env, self._policy, self._limit = env, policy, limit
        self._weights, self._tally = weights, tally
        self._first_noise = Noise(size, 1, device, repeat)
        self._noise = Noise(size, _BLOCK, device, repeat)
        with torch.device(device):
            self._watchdog = Watchdog(env, activity)
            self._frame = Buffers(policy.frames.blank(size))
            self._memory = Buffers(policy.fresh_memory(self._frame.tensors))
            self._alive = torch.ones(size, dtype=torch.bool)
            self._returns = torch.zeros(size, dtype=torch.float64)
            self._lengths = torch.zeros(size, dtype=torch.int32)
        self.stepper = Stepper(env, self._noise, self._watchdog, self._act, self._record)

    def play(self, stream: Stream) -> tuple[Tensor, Tensor]:
        """Each env's return and episode length, with randomness from `stream` alone."""
        frame = self._env.reset(self._first_noise.draw(*stream, "reset"))
        self._watchdog.check_first(frame)
        self._frame.assign(frame)
        self._memory.assign(self._policy.fresh_memory(frame))
        self._alive.fill_(True)
        self._returns.zero_()
        self._lengths.zero_()
        self._watchdog.restart()
        for step in range(0, self._limit, _BLOCK):
            self._noise.draw(*stream, step)
            self.stepper.run(min(_BLOCK, self._limit - step))
            if not self._alive.any():
                break
        self._watchdog.check()
        return self._returns.clone(), self._lengths.clone()

    def _act(self) -> None:
        frame = self._frame.tensors
        command, memory = self._policy.forward(frame, self._memory.tensors, self._weights)
        if self._tally:
            self._tally.add(frame[VECTOR], self._alive)
        self._memory.assign(memory)
        self._env.send(command, self._noise)

    def _record(self) -> None:
        step = self._env.receive(self._noise)
        self._watchdog.watch(step, self._alive)
        self._returns += torch.where(self._alive, step.reward, 0.0)
        self._lengths += self._alive
        self._alive &= ~step.done
        self._frame.assign(step.frame)
