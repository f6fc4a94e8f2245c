"""The one contract that every simulator, and every wrapper around one, meets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlrun.core.noise import Noise
from rlrun.core.observations import Observations, blank_observations
from rlrun.core.reports import Totals
from rlrun.core.spaces import Leaf, Space
from rlrun.core.symmetry import Mirror
from rlrun.engine import NotRecordable

if TYPE_CHECKING:
    from rlrun.sim.mujoco.scene import Scene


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
    amounts: dict[str, str] = field(default_factory=dict)  # the units of those that are no factors
    # Raises unless a key such as `trunk.mass` names parts of it. None if it has no parts.
    find_parts: Callable[[str], object] | None = None
    # Whether it runs between the engine's steps, in `simulate`, and not as a part of them.
    is_external: bool = True
    # Whether it is a torch task whose physics runs between the engine's steps. See `Env`.
    is_phased: bool = False
    substeps: int = 0  # if it has any, it takes `send_late`
    mirror: Mirror | None = None
    can_resume: bool = True  # in mid-episode
    is_made_for_gpus: bool = False  # then it is slow on any CPU
    is_single: bool = False  # one live instance serves training and evaluation in turn
    critic_parts: tuple[Leaf, ...] = ()  # of a host env's observation, for the `critic` vector
    tags: tuple[str, ...] | None = None  # all that it reports, if that is known beforehand
    widest_batch: int = 32  # the most episodes that an evaluation plays at once

    @property
    def is_pure_torch(self) -> bool:
        return not (self.is_external or self.is_phased)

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
    has_late_actions: bool = False  # whether they will come by `send_late`
    is_trial: bool = False  # only its shapes and operators matter, so it needs no physics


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
    """A batch of environments. `step` shows the phases of a step.

    `send`, `assess` and `receive` are parts of an engine's steps, so they keep to its rules. Only
    `simulate` and `restart` may leave torch. `state_dict()` holds all that a run needs to go on in
    mid-episode.
    """

    spec: Spec
    batch: Batch

    @abstractmethod
    def reset(self, noise: Noise) -> Observations:
        """Start a new episode in every env."""

    @abstractmethod
    def send(self, action: Tensor, noise: Noise) -> None: ...

    def send_late(self, earlier: Tensor, action: Tensor, delay: Tensor, noise: Noise) -> None:
        """Like `send`, but `earlier` holds for each env's `delay`, as a share of the step."""
        raise NotImplementedError

    def simulate(self) -> None:
        """Advance a simulator that torch cannot record."""

    def assess(self, noise: Noise) -> None:
        """In a phased env: reward the step, and choose the starts of new episodes."""

    def restart(self) -> None:
        """In a phased env: put the physics at those starts."""

    @abstractmethod
    def receive(self, noise: Noise) -> Transition: ...

    def step(self, action: Tensor, noise: Noise) -> Transition:
        self.send(action, noise)
        self.simulate()
        self.assess(noise)
        self.restart()
        return self.receive(noise)

    def has_fault(self) -> Tensor | None:
        """Whether `check` would raise, as a part of a step."""
        return None

    def check(self) -> None:
        """Raise if a step has gone wrong on a device that could not say so at the time."""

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

    def why_inexact(self) -> str | None:
        """After `load_state_dict`, why restored episodes may yet go on differently."""
        return None

    def pose(self) -> dict[str, np.ndarray]:
        """For a MuJoCo task, the fields that say where all is in the first env."""
        return {}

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

    def assess(self, noise: Noise) -> None:
        self.inner.assess(noise)

    def restart(self) -> None:
        self.inner.restart()

    def receive(self, noise: Noise) -> Transition:
        return self.inner.receive(noise)

    def has_fault(self) -> Tensor | None:
        return self.inner.has_fault()

    def check(self) -> None:
        self.inner.check()

    def renew(self) -> None:
        self.inner.renew()

    def take_reports(self) -> Reports | None:
        return self.inner.take_reports()

    def lost_state(self) -> str | None:
        return self.inner.lost_state()

    def unrestored(self) -> list[str]:
        return self.inner.unrestored()

    def why_inexact(self) -> str | None:
        return self.inner.why_inexact()

    def pose(self) -> dict[str, np.ndarray]:
        return self.inner.pose()

    def render(self) -> np.ndarray | None:
        return self.inner.render()

    def close(self) -> None:
        self.inner.close()


class Simulator(NamedTuple):
    """An opened kind of env, which makes batches of itself."""

    spec: Spec
    make: Callable[[Batch], Env]
    why_not_recordable: Callable[[], NotRecordable | None] = lambda: None  # if it is a torch task
    review: Callable[[], Review] = Review  # of what a score is made with
    # Format 1 missed an action repeat in a Gymnasium env's registration.
    period_of_format_1: float | None = None
    # For a MuJoCo task: why its physics could not move to a GPU, and a scene for a viewer.
    why_not_on_gpu: Callable[[], str | None] = lambda: None
    make_scene: Callable[[], "Scene"] | None = None
    given_model: Path | None = None  # the whole path of the file that its `env.kwargs` name
