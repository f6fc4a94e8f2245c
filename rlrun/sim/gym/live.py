"""One live instance of an env, such as a robot, which training and evaluation use in turn."""

import contextlib
from collections.abc import Iterator
from typing import Any

import gymnasium

from rlrun.sim.gym.layers import AnyEnv, close_env
from rlrun.sim.gym.state import LastingState

# Those that are open, by their id and arguments.
open_instances: dict[str, "Instance"] = {}
_blocks: list[object] = []


@contextlib.contextmanager
def closing_live_envs() -> Iterator[None]:
    """An instance stays open until the outermost such block ends."""
    _blocks.append(None)
    try:
        yield
    finally:
        _blocks.pop()
        if not _blocks:
            close_instances()


def close_instances() -> None:
    while open_instances:
        close_env(open_instances.popitem()[1].env)


class Instance:
    """Each borrower has a lasting state of its own, so that a curriculum stays out of scores."""

    def __init__(self, env: AnyEnv) -> None:
        self.env = env
        self._lasting = LastingState(env)
        self._first_state: dict[str, str] | None = None
        self._user: Lease | None = None

    def lend(self) -> "Lease":
        lease = Lease(self)
        self.hand_to(lease)
        return lease

    def hand_to(self, lease: "Lease") -> None:
        if self._user and self._user is not lease and self._first_state is not None:
            self._user.kept_state = self._lasting.save()
            self._lasting.load(lease.kept_state or self._first_state)
        self._user = lease

    def note_reset(self) -> None:
        """An env's `state_dict` may not work before its first reset."""
        if self._first_state is None:
            self._first_state = self._lasting.save()


class Lease(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Stands for a new env. Closing it leaves the instance open."""

    def __init__(self, instance: Instance) -> None:
        super().__init__(instance.env)
        self._instance = instance
        self.kept_state: dict[str, str] = {}

    def take_over(self) -> None:
        """Give the instance this borrower's lasting state."""
        self._instance.hand_to(self)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self.take_over()
        result = self.env.reset(**options)
        self._instance.note_reset()
        return result

    def close(self) -> None:
        pass
