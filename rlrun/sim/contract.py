"""The one contract that every simulator, and every wrapper around one, meets."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlrun.core.noise import Noise
from rlrun.core.observations import Observations, blank_observations
from rlrun.core.reports import Totals
from rlrun.core.spaces import Leaf, Space


@dataclass(frozen=True)
class Spec:
    """What a simulator is like, whatever the size of its batch."""

    observations: Space
    actions: Space
    dt: float | None = None  # seconds per step
    max_steps: int | None = None  # the time limit, where one is known
    frames_per_second: float | None = None  # for videos, where there is no dt
    critic_width: int = 0  # of the observation's `critic` vector
    parameters: tuple[str, ...] = ()  # the physical parameters that can be randomized
    withheld: dict[str, str] = field(default_factory=dict)  # why a task's others cannot
    # Whether it runs between the engine's steps, in `simulate`, and not as a part of them.
    is_external: bool = True
    can_resume: bool = True  # in mid-episode
    is_made_for_gpus: bool = False  # then it is slow on any CPU
    is_single: bool = False  # one live instance serves training and evaluation in turn
    critic_parts: tuple[Leaf, ...] = ()  # of a host env's observation, for the `critic` vector
    tags: tuple[str, ...] | None = None  # all that it reports, if that is known beforehand
    widest_batch: int = 32  # the most episodes that an evaluation plays at once

    def blank(self, envs: int) -> Observations:
        return blank_observations(self.observations, self.actions, envs, self.critic_width)

    @property
    def all_observations(self) -> Space:
        """The policy's parts of the observation, and then the critic's."""
        leaves = (*self.observations.leaves, *self.critic_parts)
        return replace(self.observations, leaves=leaves)


@dataclass
class Review:
    """What would keep a policy from working on the robot as it did when it was scored."""

    refusals: list[str] = field(default_factory=list)  # no new run may start
    notes: list[str] = field(default_factory=list)
    # Those that a robot must apply, innermost first, as the export's metadata lists them.
    wrappers: list[dict[str, Any]] = field(default_factory=list)
    unsaved: list[str] = field(default_factory=list)  # wrappers whose state no policy holds


@dataclass(frozen=True)
class Batch:
    """How many copies of a simulator to run, and how."""

    size: int
    device: torch.device
    # Without it, each env plays one episode after a `reset`, and its later rows mean nothing.
    autoreset: bool = True
    # Each randomized parameter's lowest and highest factor for each env, as [2, envs].
    factors: dict[str, np.ndarray] = field(default_factory=dict)
    cores: int = 1  # how many a simulator on the host may use
    renders: bool = False
    # For a score: the env's own reward and episodes, without what only shapes training.
    is_scored: bool = False
    # How much of the run is done, which the run updates in place. None stands for 1.
    progress: Tensor | None = None


class Transition(NamedTuple):
    obs: Observations  # where an episode ended, the first observation of the next one
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    final_obs: Observations  # what the step produced, before any reset

    @property
    def done(self) -> Tensor:
        return self.terminated | self.truncated


class Reports(NamedTuple):
    """For each tag and env, the sum of a value over some episodes, and their number."""

    tags: tuple[str, ...]
    values: Tensor  # float64, as [2, tags, envs]

    @classmethod
    def of_envs(cls, envs: Sequence[Totals]) -> "Reports":
        tags = tuple(sorted({tag for totals in envs for tag in totals}))
        values = [[totals.get(tag, (0.0, 0.0)) for totals in envs] for tag in tags]
        array = np.array(values, float).reshape(len(tags), len(envs), 2)
        return cls(tags, torch.from_numpy(array).permute(2, 0, 1))


class Env(nn.Module, ABC):
    """A batch of environments. A step is `send`, `simulate`, `receive`.

    `send` and `receive` are parts of an engine's step, so they keep to its rules. Only `simulate`
    may leave torch. `state_dict()` holds all that a run needs to go on in mid-episode.
    """

    spec: Spec
    batch: Batch

    @abstractmethod
    def reset(self, noise: Noise) -> Observations:
        """Start a new episode in every env."""

    @abstractmethod
    def send(self, action: Tensor, noise: Noise) -> None: ...

    def simulate(self) -> None:
        """Advance a simulator that torch cannot record."""

    @abstractmethod
    def receive(self, noise: Noise) -> Transition: ...

    def renew(self) -> None:
        """Forget all that earlier episodes left behind, such as a curriculum's level."""

    def take_reports(self) -> Reports | None:
        """What the episodes that ended since the last call reported, if anything.

        Without autoreset, those that were cut short count too. Unless the env is external, this
        can be part of a step.
        """
        return None

    def lost_state(self) -> str | None:
        """After `load_state_dict`, why the episodes could not be restored, if they could not."""
        return None

    def unrestored(self) -> list[str]:
        """After `load_state_dict`, what else it had kept that is gone, such as a counter."""
        return []

    def render(self) -> np.ndarray | None:
        """A picture of the first env, as [height, width, 3] bytes, if there can be one."""
        return None

    def close(self) -> None:
        """Release processes and other resources."""


class Wrapper(Env):
    """Passes everything on to another env, except what a subclass overrides."""

    def __init__(self, inner: Env) -> None:
        super().__init__()
        self.inner = inner
        self.spec, self.batch = inner.spec, inner.batch

    def reset(self, noise: Noise) -> Observations:
        return self.inner.reset(noise)

    def send(self, action: Tensor, noise: Noise) -> None:
        self.inner.send(action, noise)

    def simulate(self) -> None:
        self.inner.simulate()

    def receive(self, noise: Noise) -> Transition:
        return self.inner.receive(noise)

    def renew(self) -> None:
        self.inner.renew()

    def take_reports(self) -> Reports | None:
        return self.inner.take_reports()

    def lost_state(self) -> str | None:
        return self.inner.lost_state()

    def unrestored(self) -> list[str]:
        return self.inner.unrestored()

    def render(self) -> np.ndarray | None:
        return self.inner.render()

    def close(self) -> None:
        self.inner.close()
