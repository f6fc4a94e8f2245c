"""Lets MuJoCo draw on a machine without a display."""

import ctypes.util
import os
import sys


def choose_offscreen_renderer() -> None:
    """MuJoCo reads the choice when it is first imported, and its default needs a window."""
    if sys.platform != "linux" or {"MUJOCO_GL", "DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        return
    for library, backend in (("OSMesa", "osmesa"), ("EGL", "egl")):
        if ctypes.util.find_library(library):
            os.environ["MUJOCO_GL"] = backend
            return
