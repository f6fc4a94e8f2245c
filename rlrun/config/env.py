"""The `env` group. Its options are of four kinds."""

from typing import Any, Literal

from rlrun.config.section import Auto, CountOrZero, Positive, Section, setting
from rlrun.errors import UsageError


class TaskConfig(Section):
    """A batched torch task, which runs on the training device."""

    kind: Literal["task"] = "task"
    name: str = "task"
    target: str = setting("", "The task's class, as module:Class.")
    kwargs: dict[str, Any] = setting({}, "Arguments for the class.")
    dt: Positive | None = setting(None, "Seconds per step, for a task that does not say.")

    def check(self) -> None:
        if not self.target:
            raise UsageError("env=task needs env.target=module:Class.")


class WrapperConfig(Section):
    target: str
    kwargs: dict[str, Any] = setting({}, "Arguments for the wrapper.")

    @classmethod
    def of(cls, entry: "str | WrapperConfig") -> "WrapperConfig":
        return cls(target=entry) if isinstance(entry, str) else entry


class GymConfig(Section):
    """A Gymnasium environment."""

    kind: Literal["gym"] = "gym"
    name: str = "gym"
    id: str = setting("", "A registered id, or module:Id-v0 to import the module first.")
    kwargs: dict[str, Any] = setting({}, "Arguments for gymnasium.make.")
    wrappers: tuple[str | WrapperConfig, ...] = setting(
        (), "Innermost first, each module:Class or {target: module:Class, kwargs: {...}}."
    )
    train_wrappers: tuple[str | WrapperConfig, ...] = setting(
        (), "Like `wrappers`, and outside them, but never used for a score."
    )
    workers: CountOrZero | Auto = setting(
        "auto", "Worker processes; 0 steps in this process. Results do not depend on it."
    )
    timeout: Positive = setting(120.0, "Seconds after which a call of the env counts as hung.")
    dt: Positive | None = setting(None, "Seconds per step; null takes the environment's `dt`.")

    def check(self) -> None:
        if not self.id:
            raise UsageError("env=gym needs an id, as in env.id=CartPole-v1.")


class MujocoConfig(Section):
    """One of Gymnasium's MuJoCo tasks, stepped as a batch on a thread pool."""

    kind: Literal["mujoco"] = "mujoco"
    name: str = "mujoco"
    id: Literal["HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Swimmer-v5"] = setting(
        "HalfCheetah-v5", "The task that it reproduces."
    )
    workers: CountOrZero | Auto = setting("auto", "Physics threads. Results do not depend on it.")


class MjlabConfig(Section):
    """An mjlab task, whose tensors stay on the training device."""

    kind: Literal["mjlab"] = "mjlab"
    name: str = "mjlab"
    id: str = setting("", "A registered task, or module:Task-Id to import the module first.")

    def check(self) -> None:
        if not self.id:
            raise UsageError("env=mjlab needs an id, as in env.id=Mjlab-Cartpole-Balance.")


EnvConfig = TaskConfig | GymConfig | MujocoConfig | MjlabConfig
