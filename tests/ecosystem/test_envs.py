"""Widely used envs, with no code of ours around them: `make test-ecosystem`."""

import pytest

from harness import assert_same_run, cli, tiny_overrides
from interruptions import train_with_a_stop

pytest.importorskip("minigrid")

_ATARI = "{target:gymnasium.wrappers:AtariPreprocessing,kwargs:{terminal_on_life_loss:false}}"
_STACK = "{target:gymnasium.wrappers:FrameStackObservation,kwargs:{stack_size:4}}"
BREAKOUT = (
    "env.id=ale_py:ALE/Breakout-v5 +env.kwargs.frameskip=1 policy=cnn "
    f"+env.kwargs.max_num_frames_per_episode=200 env.wrappers=[{_ATARI},{_STACK}]"
)
MINIGRID = "env.id=minigrid:MiniGrid-Empty-5x5-v0"
BRIEF = "+env.kwargs.max_episode_steps=25"
ENVS = {
    "maze": f"env.id=gymnasium_robotics:PointMaze_UMaze-v3 {BRIEF}",
    "parking": f"env.id=highway_env:parking-v0 {BRIEF}",
    "panda": f"env.id=panda_gym:PandaReach-v3 {BRIEF}",
    "minigrid": f"{MINIGRID} env.ignored_obs=[mission] policy=cnn {BRIEF}",
    "breakout": BREAKOUT,
}


@pytest.mark.parametrize("name", ENVS)
def test_it_trains_resumes_and_is_evaluated_and_exported(train, name):
    overrides = f"env=gym {ENVS[name]} env.workers=0 algo.num_envs=2 eval.episodes=2 steps=192"
    run, stopped = train(overrides), train_with_a_stop(overrides, after=4)
    assert "start again" not in cli(f"resume {stopped}").out
    assert_same_run(run, stopped)
    score = cli(f"eval {run} --json").json()
    assert score["return_mean"] == run.summary["return_mean"]
    assert ("success_rate" in score) is (name in ("maze", "parking", "panda"))
    assert cli(f"export {run}").status == 0
    assert run.config.env.seed_once is (name == "breakout")


def test_minigrids_text_is_refused_with_the_fix():
    result = cli(f"train {tiny_overrides()} env=gym {MINIGRID}")
    assert result.status == 2 and "env.ignored_obs=[mission]" in result.err
