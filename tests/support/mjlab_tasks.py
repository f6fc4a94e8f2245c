"""Variants of mjlab's cart-pole whose episodes last five steps."""

import torch
from mjlab.envs.mdp import reward_curriculum
from mjlab.managers import (
    CurriculumTermCfg,
    ObservationGroupCfg,
    ObservationTermCfg,
    RewardTermCfg,
)
from mjlab.tasks import registry
from mjlab.terrains import BoxFlatTerrainCfg, TerrainEntityCfg, TerrainGeneratorCfg

BASE = "Mjlab-Cartpole-Balance"


def register(name, rl=None, **changes):
    env, runner = registry.load_env_cfg(BASE), registry.load_rl_cfg(BASE)
    env.episode_length_s = 5 * env.sim.mujoco.timestep * env.decimation - 1e-6
    vars(env).update(changes)
    vars(runner).update(rl or {})
    registry.register_mjlab_task(name, env, env, runner)


def constant(env, value):
    return torch.full((env.num_envs, 1), value, device=env.device)


def group(*values, **options):
    terms = {f"is_{x}": ObservationTermCfg(func=constant, params={"value": x}) for x in values}
    return ObservationGroupCfg(terms, **options)


def paying(wage):
    return {"rewards": {"wage": RewardTermCfg(func=wage, weight=1.0)}, "scale_rewards_by_dt": False}


def one(env):
    return constant(env, 1.0)[:, 0]


class Promotion:
    """Each round of episodes raises the wage."""

    def __init__(self, cfg, env):
        self.level, env.promotion = 0, self

    def __call__(self, env, env_ids):
        self.level += 1


def level(env):
    return one(env) * env.promotion.level


def demote(env, env_ids):
    down = torch.ones_like(env_ids, dtype=torch.bool)
    env.scene.terrain.update_env_origins(env_ids, ~down, down)


register("Short")
register("Broad", {"num_steps_per_env": 8})
register("Finite", is_finite_horizon=True)
register("Clipped", {"clip_actions": 1e-3})
register("Misrouted", {"obs_groups": {"actor": ("actor",), "critic": ("teacher",)}})
register(
    "Routed",
    {"obs_groups": {"actor": ("actor", "shared"), "critic": ("critic", "shared", "secret")}},
    observations=registry.load_env_cfg(BASE).observations
    | {"shared": group(3.0), "secret": group(7.0, 8.0, concatenate_terms=False), "log": group(9.0)},
)
_STAGES = {"reward_name": "wage", "stages": [{"step": 0, "weight": 2}, {"step": 8, "weight": 100}]}
register(
    "Staged",
    curriculum={"stages": CurriculumTermCfg(func=reward_curriculum, params=_STAGES)},
    **paying(one),
)
register("Promoted", curriculum={"promotion": CurriculumTermCfg(func=Promotion)}, **paying(level))
register("Ageing", **paying(lambda env: one(env) * env.common_step_counter))

_ROUGH = registry.load_env_cfg(BASE).scene
_ROUGH.terrain = TerrainEntityCfg(
    terrain_type="generator",
    max_init_terrain_level=0,
    terrain_generator=TerrainGeneratorCfg(
        size=(4, 4), num_rows=3, curriculum=True, sub_terrains={"flat": BoxFlatTerrainCfg()}
    ),
)
register("Rough", scene=_ROUGH, curriculum={"terrain": CurriculumTermCfg(func=demote)})
