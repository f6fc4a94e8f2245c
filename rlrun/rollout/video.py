"""Films one episode of a policy, without a display."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from rlrun.config.schema import Config
from rlrun.core.files import partial_of, write_atomically
from rlrun.core.imports import require
from rlrun.errors import RunError, UsageError, describe
from rlrun.policy import Policy
from rlrun.rollout.watching import pace, watch_episode
from rlrun.sim.contract import Env, Simulator

SUFFIXES = (".mp4", ".gif")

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

    _, rate = pace(simulator.spec)
    partial = partial_of(path).with_suffix(".mp4")
    try:
        with imageio.get_writer(
            partial, fps=rate, macro_block_size=2, ffmpeg_log_level="error"
        ) as movie:
            watch_episode(policy, simulator, config, lambda env: movie.append_data(_picture(env)))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def film_as_gif(policy: Policy, simulator: Simulator, config: Config) -> bytes:
    _, rate = pace(simulator.spec)
    frames: list[Image.Image] = []
    seen, thinning = 0, 1

    def keep(picture: np.ndarray) -> None:
        nonlocal seen, thinning
        if seen % thinning == 0:
            frames.append(Image.fromarray(picture).quantize(method=Image.Quantize.FASTOCTREE))
        if len(frames) > _MOST_GIF_FRAMES + 1:
            frames[:], thinning = frames[::2], 2 * thinning
        seen += 1

    watch_episode(policy, simulator, config, lambda env: keep(_picture(env)))
    gif, milliseconds = io.BytesIO(), 1000 * thinning / rate
    frames[0].save(
        gif, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0
    )
    return gif.getvalue()


def _picture(env: Env) -> np.ndarray:
    try:
        picture = env.render()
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
    return picture
