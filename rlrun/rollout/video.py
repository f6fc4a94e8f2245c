"""Films one episode of a policy, without a display."""

import contextlib
import io
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from rlrun.config.schema import Config
from rlrun.core.files import partial_of, write_atomically
from rlrun.core.imports import require
from rlrun.core.noise import Noise
from rlrun.core.observations import Observations
from rlrun.errors import RunError, UsageError, describe
from rlrun.policy import Policy
from rlrun.rollout.evaluation import EvaluationSettings, Evaluator
from rlrun.sim.contract import Env, Transition, Wrapper
from rlrun.sim.simulator import Simulator

SUFFIXES = (".mp4", ".gif")

_DEFAULT_STEPS_PER_SECOND = 30
_MOST_FRAMES_PER_SECOND = 50
# A GIF is put together in memory, so a long episode gets fewer frames.
_MOST_GIF_FRAMES = 500


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"--video {path} must end in {' or '.join(SUFFIXES)}.")
    if path.suffix.lower() == ".mp4":
        require("video", "imageio_ffmpeg")


def film_to_file(policy: Policy, simulator: Simulator, config: Config, path: Path) -> None:
    if path.suffix.lower() == ".gif":
        write_atomically(path, film_as_gif(policy, simulator, config))
        return
    import imageio.v2 as imageio

    stride, rate = _pace(simulator)
    partial = partial_of(path).with_suffix(".mp4")
    try:
        with imageio.get_writer(
            partial, fps=rate, macro_block_size=2, ffmpeg_log_level="error"
        ) as movie:
            _film(policy, simulator, config, stride, movie.append_data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def film_as_gif(policy: Policy, simulator: Simulator, config: Config) -> bytes:
    stride, rate = _pace(simulator)
    frames: list[Image.Image] = []
    seen, thinning = 0, 1

    def keep(picture: np.ndarray) -> None:
        nonlocal seen, thinning
        if seen % thinning == 0:
            frames.append(Image.fromarray(picture).quantize(method=Image.Quantize.FASTOCTREE))
        if len(frames) > _MOST_GIF_FRAMES + 1:
            frames[:], thinning = frames[::2], 2 * thinning
        seen += 1

    _film(policy, simulator, config, stride, keep)
    gif, milliseconds = io.BytesIO(), 1000 * thinning / rate
    frames[0].save(
        gif, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0
    )
    return gif.getvalue()


def _pace(simulator: Simulator) -> tuple[int, float]:
    """The steps per frame, and the frames per second that play them in real time."""
    spec = simulator.spec
    steps_per_second = (
        1 / spec.dt if spec.dt else spec.frames_per_second or _DEFAULT_STEPS_PER_SECOND
    )
    stride = math.ceil(round(steps_per_second / _MOST_FRAMES_PER_SECOND, 6))
    return stride, steps_per_second / stride


def _film(
    policy: Policy,
    simulator: Simulator,
    config: Config,
    stride: int,
    keep: Callable[[np.ndarray], None],
) -> None:
    evaluator = Evaluator(
        policy,
        simulator,
        [config.conditions],
        EvaluationSettings.of(config, cores=1)._replace(episodes=1),
        film=lambda env: _Filmed(env, stride, keep),
    )
    with contextlib.closing(evaluator):
        evaluator.scores("fresh")


class _Filmed(Wrapper):
    def __init__(self, inner: Env, stride: int, keep: Callable[[np.ndarray], None]) -> None:
        super().__init__(inner)
        self._stride, self._keep = stride, keep
        self._steps, self._has_ended = 0, False

    def reset(self, noise: Noise) -> Observations:
        obs = self.inner.reset(noise)
        self._shoot()
        return obs

    def receive(self, noise: Noise) -> Transition:
        step = self.inner.receive(noise)
        self._steps += 1
        if not self._has_ended:
            self._has_ended = bool(step.done[0])
            if self._steps % self._stride == 0 or self._has_ended:
                self._shoot()
        return step

    def _shoot(self) -> None:
        try:
            picture = self.inner.render()
        except Exception as error:
            raise RunError(
                f"The environment could not draw itself: {describe(error)}. Gymnasium's classic "
                'tasks need pip install ".[video]", and MuJoCo needs OSMesa or EGL (libosmesa6).'
            ) from error
        if picture is None:
            raise UsageError(
                "This environment does not render. A Gymnasium env needs the rgb_array render "
                "mode, a live one +env.kwargs.render_mode=rgb_array, and a task needs "
                "a render() method."
            )
        if getattr(picture, "dtype", None) != np.uint8 or picture.shape[2:] not in ((), (3,), (4,)):
            raise UsageError("render() must return a NumPy array of uint8, as [height, width, 3].")
        self._keep(picture)
