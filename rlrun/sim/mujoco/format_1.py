"""Reads the worlds that checkpoints of format 1 hold for Hopper and the like."""

from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
import torch
from torch import Tensor

from rlrun.core.tensors import Tensors
from rlrun.sim.exchange import episode_seed
from rlrun.sim.mujoco.parameters import draw_factors


def read_worlds(
    saved: Sequence[Tensor], model: Any, ranges: Mapping[str, np.ndarray]
) -> tuple[dict[str, Any], Tensors, Tensor]:
    """The physics' state, the worlds' `qpos` and `qvel`, and their ages in steps."""
    states, seeds, episodes, ages = saved
    seeds_now = map(episode_seed, seeds.tolist(), episodes.tolist())
    draws = [list(draw_factors(ranges, env, seed).values()) for env, seed in enumerate(seeds_now)]
    start = mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_TIME)
    qpos, qvel = states[:, start : start + model.nq + model.nv].split([model.nq, model.nv], 1)
    physics = {"states": states, "draws": torch.tensor(draws)}
    return physics, {"qpos": qpos, "qvel": qvel}, ages
