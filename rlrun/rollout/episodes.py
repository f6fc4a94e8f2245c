"""Plays one whole episode in every env of a batch."""

from collections import deque

import torch
from torch import Tensor

from rlrun.core.noise import Noise, Random
from rlrun.core.observations import VECTOR, Observations
from rlrun.core.seeds import Stream
from rlrun.core.tensors import Tensors
from rlrun.engine import Readback, Step, is_asynchronous
from rlrun.policy import Memory, Policy
from rlrun.policy.normalizer import Tally
from rlrun.rollout.collector import Collector
from rlrun.sim.contract import Env, Transition

# Between blocks, the host draws the next random numbers and asks if any episode is still running.
_STEPS_PER_BLOCK = 25
_STEPS_PER_QUEUED_BLOCK = 250


class Episodes(Collector):
    """A finished episode adds nothing more to its return, its length or the normalizer.

    Each group of `repeat` neighbouring envs shares its start state and all its noise.
    """

    def __init__(
        self, env: Env, policy: Policy, activity: str, tally: Tally | None = None, repeat: int = 1
    ) -> None:
        size, device = env.batch.size, env.batch.device
        # A GPU always has the next block in its queue while the host looks at the one before.
        blocks_ahead = int(is_asynchronous(device) and env.spec.is_pure_torch)
        block = _STEPS_PER_QUEUED_BLOCK if blocks_ahead else _STEPS_PER_BLOCK
        super().__init__(
            env, policy, Noise(size, block, device, repeat), activity, policy.fresh_memory
        )
        self._blocks_ahead, self._tally = blocks_ahead, tally
        self._weights: Tensors | None = None  # in place of the policy's own
        self._samples = False
        self._first_noise = Noise(size, 1, device, repeat)
        self.is_running = torch.ones(size, dtype=torch.bool, device=device)
        self._starter = Step(self._start, is_local=True)
        if env.spec.is_pure_torch:
            self.steps.append(self._starter)

    def play(self, stream: Stream, limit: int) -> None:
        """Fill `returns` and `lengths` in up to `limit` steps, with randomness from `stream` alone.

        The caller must look at the `watchdog` before it trusts them.
        """
        block = self._noise.steps
        self._first_noise.draw(*stream, "reset")
        self._noise.draw(*stream, 0)
        if self.env.spec.is_pure_torch:
            self._starter()
        else:
            self._start()
        looks: deque[Readback] = deque()
        for step in range(0, limit, block):
            if step:
                looks.append(Readback(self.is_running))
                if len(looks) > self._blocks_ahead and not looks.popleft().wait().any():
                    break
                self._noise.draw(*stream, step)
            self._advance(min(block, limit - step))

    def _start(self) -> None:
        self._begin_episodes(self.env.reset(self._first_noise))
        self.is_running.fill_(True)

    def _is_counted(self) -> Tensor:
        return self.is_running

    def _act(self, obs: Observations, memory: Memory) -> tuple[Tensor, Memory]:
        if self._tally:
            self._tally.add(obs[VECTOR], self.is_running)
        random = Random(self._noise, "action") if self._samples else None
        return self.policy.forward(obs, memory, self._weights, random)

    def _after_step(self, transition: Transition) -> None:
        self.is_running.logical_and_(~transition.done)


class ScoredEpisodes(Episodes):
    """Also notes which episodes terminated. The policy may sample its actions."""

    def __init__(
        self, env: Env, policy: Policy, tally: Tally | None, repeat: int, samples: bool
    ) -> None:
        super().__init__(env, policy, "an evaluation", tally, repeat)
        self._samples = samples
        self.is_terminated = torch.zeros_like(self.is_running)

    def _start(self) -> None:
        super()._start()
        self.is_terminated.zero_()

    def _after_step(self, transition: Transition) -> None:
        self.is_terminated.logical_or_(self.is_running & transition.terminated)
        super()._after_step(transition)
