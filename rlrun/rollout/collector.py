"""The loop of act, simulate, record, with the episode accounts that every algorithm needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn

from rlrun.core.noise import Noise
from rlrun.core.observations import Observations
from rlrun.core.tensors import Buffers, borrow, shortcut_lookups
from rlrun.engine import Step
from rlrun.policy import Memory, Policy
from rlrun.rollout.watchdog import Watchdog
from rlrun.sim.contract import Env, Transition


class Collector(nn.Module, ABC):
    """Keeps each env's observation, the policy's memory, and the episode's return and length.

    A subclass says how to act, and what happens when an episode ends. If the env resets itself,
    episodes outlast an iteration, and so all this is saved.
    """

    policy: Policy

    def __init__(
        self,
        env: Env,
        policy: Policy,
        noise: Noise,
        activity: str,
        fresh_memory: Callable[[Observations], Memory],
    ) -> None:
        super().__init__()
        borrow(self, policy=policy)
        self.env, self._noise, self._fresh_memory = env, noise, fresh_memory
        size, is_saved = env.batch.size, env.batch.autoreset
        with torch.device(env.batch.device):
            self.watchdog = Watchdog(env, activity, policy.is_masked)
            obs = policy.blank(size, env.spec.critic_width if is_saved else 0)
            self.obs = Buffers(obs, is_saved)
            self.memory = Buffers(fresh_memory(obs), is_saved)
            self.returns = nn.Buffer(torch.zeros(size, dtype=torch.float64), persistent=is_saved)
            self.lengths = nn.Buffer(torch.zeros(size, dtype=torch.int32), persistent=is_saved)
        # A torch task is simulated within the step. Any other simulator runs between steps.
        parts = [self._record_then_act if env.spec.is_external else self._act_then_record]
        if env.spec.is_phased:
            parts = [self._send, self._assess, self._record]
        self._phases = [Step(part, is_local=True) for part in parts]
        self.steps = [*self._phases]
        shortcut_lookups(self)

    @abstractmethod
    def _act(self, obs: Observations, memory: Memory) -> tuple[Tensor, Memory]:
        """The action for each env, and the memory for the next step."""

    @abstractmethod
    def _after_step(self, transition: Transition) -> None:
        """`returns` and `lengths` include this step, and `obs` is still the one before it."""

    def _is_counted(self) -> Tensor | None:
        """The envs whose steps count, if not all do."""
        return None

    def _begin_episodes(self, obs: Observations) -> None:
        self.watchdog.watch_reset(obs)
        self.obs.assign(obs)
        self.memory.assign(self._fresh_memory(obs))
        self.returns.zero_()
        self.lengths.zero_()

    def _advance(self, steps: int) -> None:
        if self.env.spec.is_phased:
            self._advance_in_phases(steps)
        elif self.env.spec.is_external:
            self._advance_on_host(steps)
        else:
            self._phases[0].run(steps)

    def _advance_in_phases(self, steps: int) -> None:
        (send, assess, record), env = self._phases, self.env
        for _ in range(steps):
            send.run(1)
            env.simulate()
            assess.run(1)
            env.restart()
            record.run(1)

    def _advance_on_host(self, steps: int) -> None:
        # Such a simulator makes the host wait anyway, and a NaN must never reach it.
        simulate, run, check = self.env.simulate, self._phases[0].run, self.watchdog.check
        check()
        self._send()
        for _ in range(steps - 1):
            simulate()
            run(1)
            check()
        simulate()
        self._record()

    def _act_then_record(self) -> None:
        self._send()
        self._record()

    def _record_then_act(self) -> None:
        self._record()
        self._send()

    def _send(self) -> None:
        action, memory = self._act(self.obs.tensors, self.memory.tensors)
        self.memory.assign(memory)
        self.env.send(action, self._noise)

    def _assess(self) -> None:
        self.env.assess(self._noise)

    def _record(self) -> None:
        transition, is_counted = self.env.receive(self._noise), self._is_counted()
        self.watchdog.watch(transition, is_counted)
        reward = transition.reward
        self.returns.add_(reward if is_counted is None else torch.where(is_counted, reward, 0.0))
        self.lengths.add_(1 if is_counted is None else is_counted)
        self._after_step(transition)
        self.obs.assign(transition.obs)
        self._noise.advance()
