"""Shows one world of a MuJoCo task, as a picture or to a viewer."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from rlrun.errors import UsageError
from rlrun.sim.mujoco.names import names_of, root_bodies, suggestions

POSE = ("qpos", "mocap_pos", "mocap_quat")
_HEIGHT, _WIDTH = 480, 640


class Scene:
    def __init__(self, model: Any, camera: str | None) -> None:
        known = names_of(model, "camera")
        if camera is not None and camera not in known:
            raise UsageError(
                f"The model has no camera named {camera}. {suggestions(camera, known)}"
            )
        self.model, self.data, self._camera_name = model, mujoco.MjData(model), camera
        self._renderer: Any = None

    def pose(self, fields: Mapping[str, np.ndarray]) -> None:
        for name, values in fields.items():
            getattr(self.data, name)[:] = values
        mujoco.mj_fwdPosition(self.model, self.data)

    def aim(self, camera: Any) -> None:
        """Through the task's camera, or else at the whole scene, following a robot that roams."""
        model = self.model
        mujoco.mjv_defaultFreeCamera(model, camera)
        if self._camera_name:
            camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
            camera.fixedcamid = model.camera(self._camera_name).id
            return
        root = root_bodies(model)[0]
        if model.body_dofnum[root] > 2:
            camera.type, camera.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, root
        moving = model.body_weldid[model.geom_bodyid] != 0
        at_rest = mujoco.MjData(model)
        mujoco.mj_fwdPosition(model, at_rest)
        camera.lookat = centre = at_rest.subtree_com[root]
        reach = np.linalg.norm(at_rest.geom_xpos - centre, axis=1) + model.geom_rbound
        camera.distance, camera.azimuth, camera.elevation = (
            4 * reach[moving].max(initial=0),
            120,
            -15,
        )

    def picture(self) -> np.ndarray:
        if self._renderer is None:
            buffer = self.model.vis.global_
            size = min(_HEIGHT, buffer.offheight), min(_WIDTH, buffer.offwidth)
            self._renderer, self._camera = mujoco.Renderer(self.model, *size), mujoco.MjvCamera()
            self.aim(self._camera)
        self._renderer.update_scene(self.data, self._camera)
        return self._renderer.render()

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
