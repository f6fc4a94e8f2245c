import os
from pathlib import Path

import gymnasium
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from harness import TINY, cli, shell
from rlrun.algos.ppo.config import PpoConfig
from rlrun.config.catalogue import packaged_options
from rlrun.config.compose import compose
from rlrun.config.span import in_steps

EXPERIMENT = (
    "---\n# Für später\n# @package _global_\nsteps: 1e6\noptim:\n "
    " lr: 3e-4\nlatency:\n  obs:\n    lag: 1..4\n"
)


def shown(arguments):
    result = cli(f"train {arguments} --cfg job")
    assert result.status == 0, result.err
    return yaml.safe_load(result.out)


def write(path, text, encoding="utf-8", newline="\n"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding=encoding, newline=newline)


def test_each_algorithm_brings_its_own_choices_and_the_user_still_wins():
    def choices(*overrides):
        config = compose(overrides)
        return config.policy.name, config.optim.name, config.schedule.name

    assert choices() == ("mlp", "adamw", "cosine")
    assert choices("algo=ars") == ("linear", "sgd", "constant")
    assert choices("optim=lamb", "policy=mlp", "algo=ars") == ("mlp", "lamb", "constant")


@pytest.mark.parametrize("spelling", ["1e6", "1_000_000", "1000000"])
def test_whole_numbers_as_people_write_them(spelling):
    assert compose([f"steps={spelling}"]).steps == 1_000_000


def test_a_recipe_applies_by_itself_but_only_to_what_it_was_tuned_for():
    write(
        "mine/recipe/ppo_task.yaml",
        "steps: 77\noptim:\n  adamw: {lr: 0.5}\npolicy:\n  mlp: {hidden: [3]}\n",
    )
    base = "-cd mine env=task"
    tuned = shown(base)
    assert (tuned["steps"], tuned["optim"]["lr"], tuned["policy"]["hidden"]) == (77, 0.5, [3])
    other = shown(f"{base} optim=lamb policy=gru")
    assert (other["optim"]["lr"], other["policy"]["hidden"]) == (
        PpoConfig.default_rates["lamb"],
        [64, 64],
    )
    assert shown(f"{base} optim.lr=0.25")["optim"]["lr"] == 0.25
    assert shown(f"{base} recipe=none")["steps"] == 1_000_000


def test_a_recipe_can_have_other_values_for_runs_with_a_lag():
    write("mine/recipe/ppo_task.yaml", "steps: 77\nseed: 1\nwith_latency:\n  steps: 99\n")
    lags = ("latency.obs.lag=0", "latency.action.lag=5ms", "+latency.sensors.a.lag=1")
    configs = [shown(f"-cd mine env=task {lag}") for lag in lags]
    assert [(config["steps"], config["seed"]) for config in configs] == [(77, 1), (99, 1), (99, 1)]


@pytest.mark.parametrize("recipe", sorted(packaged_options("recipe").keys() - {"none"}))
def test_every_recipe_is_valid_for_every_choice_that_it_names(recipe):
    algo, _, env = recipe.partition("_")
    values = packaged_options("recipe")[recipe]
    for choice in [
        f"{group}={name}"
        for group in ("optim", "policy", "schedule")
        for name in values.get(group, ())
    ]:
        assert compose([f"algo={algo}", f"env={env}", choice]).steps == values["steps"]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_users_file_works_as_editors_save_it(encoding, newline):
    write("my cönfigs/experiment/mine.yaml", EXPERIMENT, encoding, newline)
    config = shown("+experiment=mine -cd 'my cönfigs' seed=3")
    assert (config["steps"], config["optim"]["lr"], config["latency"]["obs"]["lag"]) == (
        1e6,
        3e-4,
        "1..4",
    )
    assert config["seed"] == 3


@pytest.mark.parametrize(
    ("path", "text", "encoding", "message"),
    [
        ("algo/ppo.yaml", "gamma: 0.5", "utf-8", "would be ignored"),
        ("experiment/mine.yaml", EXPERIMENT, "utf-16", "Save it as UTF-8"),
        ("experiment/mine.yaml", "optim:\n\tlr: 1", "utf-8", "line 2"),
        ("experiment/mine.yaml", "steps:5", "utf-8", "space after the colon"),
        ("experiment/mine.yaml", "steps: 5\nsteps: 6", "utf-8", "duplicate key steps"),
        ("algo/ppo.yml", "gamma: 0.5", "utf-8", "would be ignored"),
        ("experiment/mine.yaml", "# @package _global_\n", "utf-8", "it is empty"),
        ("experiment/mine.yaml", "defaults:\n- override /env:\n", "utf-8", "/env has no value"),
        ("experiment/mine.yaml", "steps: 5", "utf-8", "# @package _global_"),
        ("experiment/mine.yaml", "# @package _global_\nalgo: ars", "utf-8", "override /algo"),
    ],
)
def test_a_file_that_cannot_be_meant_is_refused_by_name(path, text, encoding, message):
    write(f"mine/{path}", text, encoding)
    result = cli("train -cd mine +experiment=mine")
    assert result.status == 2 and message in result.err


def test_a_run_can_be_repeated_from_its_own_config(train):
    run = train()
    assert cli(f"train -cd {run} -cn config hydra.run.dir=again").status == 0
    assert type(run)(Path("again")).summary["return_mean"] == run.summary["return_mean"]


def test_a_file_of_a_few_values_changes_only_those():
    write("mine/few.yaml", "seed: 4\nalgo:\n  gamma: 0.5\n")
    config, usual = shown("-cd mine -cn few optim=lamb"), shown("optim=lamb")
    assert config == usual | {"seed": 4, "algo": usual["algo"] | {"gamma": 0.5}}


@given(st.integers(0, 200), st.sampled_from([1, 2, 4, 8, 10, 20, 50, 100]))
def test_a_time_that_is_a_whole_number_of_steps_is_exactly_that(steps, milliseconds):
    assert in_steps("lag", f"{steps * milliseconds}ms", milliseconds / 1000) == (steps, steps, True)


@pytest.mark.parametrize("text", ["20..60ms", "20ms..60ms", "0.02..0.06s", "20 .. 60 ms"])
def test_ranges_of_time_as_people_write_them(text):
    assert in_steps("lag", text, 0.02) == (1, 3, False)


def test_a_choice_on_the_command_line_replaces_the_files():
    write("mine/own.yaml", "optim: {name: lamb, lr: 0.5}\nenv: {name: cartpole}\n")
    assert shown("-cd mine -cn own optim=lamb")["optim"]["lr"] == 0.5
    assert shown("-cd mine -cn own optim=adamw env=pendulum") == shown("env=pendulum")
    write("mine/own.yaml", "env: {name: cartpol}\n")
    assert "Did you mean env=cartpole" in cli("train -cd mine -cn own").err


@pytest.mark.parametrize("path", ["été 2027/run", "sweep/optim=lamb"])
def test_paths_need_no_second_quotes(path):
    assert shown(f"'init_from={path}'")["init_from"] == path


def test_a_recipe_chooses_options_unless_the_user_does():
    write(
        "mine/recipe/ars_task.yaml",
        "choose: {policy: mlp, optim: lamb}\npolicy:\n  mlp: {hidden: [3]}\n",
    )
    write(
        "mine/experiment/plain.yaml", "# @package _global_\ndefaults:\n  - override /optim: sgd\n"
    )

    def chosen(more):
        config = shown(f"-cd mine algo=ars env=task {more}")
        return config["policy"].get("hidden"), config["optim"]["name"]

    assert chosen("") == ([3], "lamb")
    assert chosen("policy.hidden=[5] optim=adamw") == ([5], "adamw")
    assert chosen("+experiment=plain") == ([3], "sgd")
    assert chosen("recipe=none") == (None, "sgd")


@pytest.mark.parametrize(("file", "name"), [("arm.YAML", "arm.YAML"), ("arm.yml", "arm")])
def test_a_file_may_have_any_of_yamls_endings(file, name):
    write(f"mine/{file}", "seed: 6\n")
    assert shown(f"-cd mine -cn {name}")["seed"] == 6
    assert "no config file leg.yaml." in cli("train -cd mine -cn leg.yaml").err


@pytest.mark.parametrize("folder", ["lag=2,seed=1", "try (2)", "0.10", "null", "[old]"])
def test_a_runs_folder_is_named_as_typed(folder):
    assert cli(f"train {TINY['ppo']} steps=1 'hydra.run.dir={folder}'").status == 0
    assert os.listdir() == [folder]  # noqa: PTH208
    assert shown(f"'init_from={folder}'")["init_from"] == folder


def test_a_locale_without_accents_is_named_as_the_cause():
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    refused = shell("train hydra.run.dir=Größe", env=ascii_only)
    assert refused.status == 2 and "PYTHONUTF8=1" in refused.err and not list(Path().iterdir())
    Path("Größe").mkdir()
    inside = shell(f"train {TINY['ppo']} steps=1", env=ascii_only, cwd="Größe")
    assert inside.status == 0, inside.err


@pytest.mark.parametrize(
    ("env", "sigma", "rate"),
    [("humanoid", 0.0075, 0.02), ("ant", 0.025, 0.015), ("walker2d", 0.025, 0.03)],
)
def test_untuned_recipes_move_the_actions_as_far_as_the_ars_paper_does(env, sigma, rate):
    pytest.importorskip("mujoco")
    config = compose(["algo=ars", f"env={env}"])
    with gymnasium.make(f"{env.title()}-v5".replace("2D", "2d")) as made:
        half_range = float(made.action_space.high[0])
    in_env_units = (config.algo.sigma * half_range, config.optim.lr * half_range)
    assert in_env_units == pytest.approx((sigma, rate))
