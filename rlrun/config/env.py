"""The `env` group. Its options are of three kinds."""

from typing import Annotated, Literal

from pydantic import Field

from rlrun.config.keys import flatten
from rlrun.config.section import (
    ONE_OR_MORE,
    Arguments,
    Auto,
    Count,
    CountOrZero,
    Positive,
    Section,
    Target,
    refuse_if_set,
    setting,
)
from rlrun.config.variation import Ranges, Variation
from rlrun.errors import UsageError


class _CodedEnv(Section):
    """What torch tasks and Gymnasium envs have in common."""

    ramp: Ranges = setting({}, "Settings that go from one end to the other: +env.ramp.NAME=0..2.")
    ramp_fraction: Annotated[Positive, Field(le=1)] = setting(
        1.0, "The share of the run after which ramps stay at their second end."
    )
    draw: Ranges = setting({}, "Settings that are drawn per episode: +env.draw.NAME=8..12.")
    action_mask: bool = setting(True, "Never take an action that the env's mask rules out.")

    @property
    def variations(self) -> list[Variation]:
        return [
            Variation.parse(name, text, fraction)
            for ranges, fraction in ((self.ramp, self.ramp_fraction), (self.draw, None))
            for name, text in flatten(ranges).items()
        ]

    def check(self) -> None:
        for name in flatten(self.ramp).keys() & flatten(self.draw).keys():
            raise UsageError(f"{name} is in both env.ramp and env.draw. Choose one.")
        if not self.ramp:
            refuse_if_set(self, "env.ramp_fraction", "a setting in env.ramp")


class TaskConfig(_CodedEnv):
    """A batched torch task, or a MujocoTask, which runs on the training device."""

    kind: Literal["task"] = "task"
    name: str = "task"
    target: str = setting("", "The task's class, as module:Class.")
    kwargs: Arguments = setting({}, "Arguments for the class.")
    dt: Positive | None = setting(None, "Seconds per step, for a task that does not say.")

    physics: Literal["auto", "batch", "warp"] = setting(
        "auto", "A MujocoTask's engine. auto: warp on a GPU if it is installed, and else batch."
    )
    workers: CountOrZero | Auto = setting("auto", "Threads of batch. Results do not depend on it.")
    max_contacts: Annotated[Count, Field(le=100_000)] | Auto = setting(
        "auto", "Contacts that warp has room for in each env. auto: all that can be, up to 48."
    )
    push_interval: Positive = setting(3.0, "Mean seconds between the pushes of `randomize.push`.")
    substep_lag: bool = setting(
        True, "A MujocoTask's late action arrives within a step. false blends it over the step."
    )

    def check(self) -> None:
        super().check()
        if not self.target:
            raise UsageError("env=task needs env.target=module:Class.")

    def check_suits(self, has_physics: bool) -> None:
        """Refuse the settings that this kind of task would ignore."""
        if has_physics:
            if self.dt is not None:
                raise UsageError(f"env.dt={self.dt} cannot be set: a MujocoTask's model gives it.")
            return
        for key in ("physics", "workers", "max_contacts", "push_interval"):
            refuse_if_set(self, f"env.{key}", "a MujocoTask")


class GymConfig(_CodedEnv):
    """A Gymnasium environment."""

    kind: Literal["gym"] = "gym"
    name: str = "gym"
    id: str = setting("", "A registered id, or module:Id-v0 to import the module first.")
    kwargs: Arguments = setting({}, "Arguments for gymnasium.make.")
    wrappers: tuple[str | Target, ...] = setting(
        (), "Innermost first, each module:Class or {target: module:Class, kwargs: {...}}."
    )
    train_wrappers: tuple[str | Target, ...] = setting(
        (), "Like `wrappers`, and outside them, but never used for a score."
    )
    critic_obs: Annotated[tuple[str, ...], ONE_OR_MORE] = setting(
        (), "Keys of a Dict observation that only PPO's critic sees. Write a nested one as a.b."
    )
    ignored_obs: Annotated[tuple[str, ...], ONE_OR_MORE] = setting(
        (), "Keys of a Dict observation that nothing sees."
    )
    small_images: bool | Auto = setting(
        "auto", "Take grids with sides from 3 as images. auto: if policy=cnn finds no other."
    )
    single: bool | Auto = setting(
        "auto", "Open one instance, once, for all the work. auto: if a second cannot be made."
    )
    seed_once: bool | Auto = setting(
        "auto", "In training, seed only each env's first episode. auto: for Atari."
    )
    workers: CountOrZero | Auto = setting(
        "auto", "Worker processes; 0 steps in this process. Results do not depend on it."
    )
    timeout: Positive = setting(120.0, "Seconds after which a call of the env counts as hung.")
    dt: Positive | None = setting(None, "Seconds per step; null takes the environment's `dt`.")

    def check(self) -> None:
        super().check()
        if not self.id:
            raise UsageError("env=gym needs an id, as in env.id=CartPole-v1.")
        for name in {*self.critic_obs} & {*self.ignored_obs}:
            raise UsageError(f"{name} is in both env.critic_obs and env.ignored_obs. Choose one.")


class MjlabConfig(Section):
    """An mjlab task, whose tensors stay on the training device."""

    kind: Literal["mjlab"] = "mjlab"
    name: str = "mjlab"
    id: str = setting("", "A registered task, or module:Task-Id to import the module first.")
    kwargs: Arguments = setting(
        {}, "Changes to the task's config: +env.kwargs.rewards.upright.weight=2."
    )

    def check(self) -> None:
        if not self.id:
            raise UsageError("env=mjlab needs an id, as in env.id=Mjlab-Cartpole-Balance.")


EnvConfig = TaskConfig | GymConfig | MjlabConfig
