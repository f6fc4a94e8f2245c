"""Shows a policy in MuJoCo's viewer, in real time."""

import contextlib
import itertools
import threading
import time
import warnings
from collections.abc import Generator, Iterator
from typing import Any

from rlrun.config.parse import changed
from rlrun.errors import UsageError
from rlrun.rollout.score import Score
from rlrun.rollout.watching import pace, watch_episode
from rlrun.sim.contract import Env
from rlrun.tools.trained import Trained


class _Closed(Exception):
    """The user has closed the window."""


def play_episodes(trained: Trained, instead: str) -> Generator[Score, None, None]:
    """One after another, until the window is closed. `instead` is the command for a video."""
    simulator, config = trained.simulator, trained.config
    if simulator.make_scene is None:
        raise UsageError(f"The viewer shows a MujocoTask, and this env is none. Film it: {instead}")
    if not _has_display():
        raise UsageError(f"There is no display for the viewer. Film it: {instead}")
    scene, (_, frames_per_second) = simulator.make_scene(), pace(simulator.spec)
    due = time.perf_counter()

    def show(env: Env) -> None:
        nonlocal due
        if not viewer.is_running():
            raise _Closed
        # A frame that is late does not make the next ones hurry.
        due = max(due + 1 / frames_per_second, time.perf_counter())
        time.sleep(max(0, due - time.perf_counter()))
        with viewer.lock():
            scene.pose(env.pose())
        viewer.sync(state_only=True)

    with _viewer_of(scene) as viewer, contextlib.suppress(_Closed):
        with viewer.lock():
            scene.aim(viewer.cam)
        for seed in itertools.count(config.seed):
            yield watch_episode(trained.policy, simulator, changed(config, {"seed": seed}), show)


@contextlib.contextmanager
def _viewer_of(scene: Any) -> Iterator[Any]:
    import mujoco.viewer

    others = set(threading.enumerate())
    try:
        with mujoco.viewer.launch_passive(
            scene.model, scene.data, show_left_ui=False, show_right_ui=False
        ) as viewer:
            yield viewer
    finally:
        # It closes in threads of its own, and crashes if Python exits first.
        for thread in set(threading.enumerate()) - others:
            thread.join(timeout=5)


def _has_display() -> bool:
    """Without one, MuJoCo's viewer ends the process."""
    with warnings.catch_warnings(action="ignore"):
        import glfw

        is_there = bool(glfw.init())
        glfw.terminate()
    return is_there
