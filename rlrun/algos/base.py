"""The base of every algorithm. A subclass writes the learning, and this does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import nn

from rlrun.algos.attributes import OwnAttributes
from rlrun.algos.learner import Learner
from rlrun.algos.results import Iteration, Results
from rlrun.algos.setup import Setup, TrainingCollector
from rlrun.config.algo import AlgoConfig
from rlrun.config.optim import LambConfig, OptimConfig
from rlrun.core.tensors import Tensors
from rlrun.engine import Moment, Step
from rlrun.errors import UsageError
from rlrun.sim.contract import Env


class Algorithm(nn.Module, ABC):
    """Each iteration is `collect`, then `learn`, after which `policy` must be up to date.

    It is made with the run's device as torch's default. Its `state_dict()` is the checkpoint. Any
    `Step` among its attributes is traced: its operators are recorded once, and compiled.
    """

    Config: ClassVar[type[AlgoConfig]] = AlgoConfig
    # Maps the prefixes of format 1's state keys to the current ones. None drops the key.
    keys_of_format_1: ClassVar[dict[str, str | None]] = {
        "env.": "collector.env.",
        "collector.frame.": "collector.obs.",
    }

    # Attributes that each iteration fills anew, and that no checkpoint needs.
    scratch: ClassVar[tuple[str, ...]] = ()

    collector: TrainingCollector  # which the subclass makes

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup, self.settings, self.clock = setup, setup.settings, setup.clock
        self.policy = setup.policy
        self._conclusion = Step(self._conclude)
        self._results: Results | None = None

    @staticmethod
    def output_gain(optim: OptimConfig) -> float:
        """The gain with which a new policy's output layer is initialized."""
        # A LAMB step is a share of the layer's size, so a tiny layer would take long to grow.
        return 0.3 if isinstance(optim, LambConfig) else 0.01

    @abstractmethod
    def collect(self) -> None:
        """Draw this iteration's random numbers, and have the collector play."""

    @abstractmethod
    def learn(self) -> None:
        """Improve the policy by what was collected."""

    def scalars(self) -> Tensors:
        """Numbers to log after each iteration, by their tags. It is traced."""
        return {}

    def stored_critic(self) -> dict[str, Any] | None:
        """What a run with `init_from` can take over besides the policy, as plain data."""
        return None

    def load_critic(self, stored: dict[str, Any]) -> str | None:
        """Take over what `stored_critic` gave, or change nothing and say why it does not fit."""
        return "this algorithm has no critic"

    # The training loop calls the rest.

    @property
    def env(self) -> Env:
        return self.collector.env

    @property
    def all_steps(self) -> list[Step]:
        """In order: a step that fills a tensor comes before the steps that read it."""
        steps = (each for each in vars(self).values() if isinstance(each, Step))
        own = [step for step in steps if step is not self._conclusion]
        learning = [step for learner in self._learners() for step in learner.steps]
        return [*self.collector.steps, *own, *learning, self._conclusion]

    @property
    def engine_steps(self) -> list[Step]:
        return [step for step in self.all_steps if step.is_local or self.setup.ranks.size == 1]

    def finish_setup(self) -> None:
        if "setup" not in vars(self):
            raise UsageError(f"{type(self).__name__} must call super().__init__(setup) first.")
        if not hasattr(self, "collector"):
            raise UsageError(
                f"{type(self).__name__} must set self.collector to a Population or to Rollouts."
            )
        self._results = Results(self.env, self.collector.watchdog, self.setup.ranks)
        self._attributes = OwnAttributes(self, ignored={*self.scratch, "_attributes"})

    def unrestored(self) -> list[str]:
        """After `load_state_dict`, the attributes that a checkpoint could not hold."""
        return self._attributes.lost

    def restart_episodes(self, iteration: int) -> None:
        self.clock.begin(iteration)
        self.collector.restart_episodes()

    def catch_up(self, steps_done: int, episode_cap: int) -> None:
        self.clock.set_steps(torch.tensor(steps_done))
        self.collector.catch_up(steps_done, episode_cap)

    def iterate(self, iteration: int) -> Callable[[], Iteration]:
        """On a GPU this only queues the work. Calling the result waits for it."""
        assert self._results
        device = self.env.batch.device
        started = Moment(device)
        self.clock.begin(iteration)
        for learner in self._learners():
            learner.shuffle()
        self.collect()
        collected = Moment(device)
        self.learn()
        for trained in (self.policy, *(learner.model for learner in self._learners())):
            trained.check_not_moved()
        self._conclusion()
        return self._results.read(started, collected)

    def _save_to_state_dict(self, state: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(state, prefix, keep_vars)
        self._attributes.save(state)

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        self._attributes.load(state, self.env.batch.device)
        super()._load_from_state_dict(state, prefix, *rest)

    def _learners(self) -> list[Learner]:
        return [part for part in self._modules.values() if isinstance(part, Learner)]

    def _conclude(self) -> None:
        assert self._results
        scalars: Tensors = {}
        learned: Tensors = {}
        for learner in self._learners():
            scalars |= learner.conclude()
            learned |= learner.must_be_finite()
        scalars |= self.scalars()
        for tag, value in scalars.items():
            if getattr(value, "shape", None) != ():
                raise UsageError(f"In scalars(), {tag} must be a tensor that holds one number.")
        learned.setdefault("a weight", self.policy.weights)
        steps = self._results.write(self.collector.conclude(), scalars, learned)
        self.clock.set_steps(self.clock.steps_done + steps)
