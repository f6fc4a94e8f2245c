from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import ROOT, tiny_config
from rlrun.config.compose import compose
from rlrun.config.overrides import parse_overrides
from rlrun.config.parse import changed, parse_config
from rlrun.config.yaml_files import as_yaml, read_yaml
from rlrun.errors import UsageError
from rlrun.launch.command_line import CommandLine
from rlrun.launch.single import single_config
from rlrun.runs.folder import Run

TEXTS = ["1e-3", "inf", "-.5", "010", "no", "1:4", "2027-01-02", "~", "", "nULL", "7", "<<", "="]


def config_of(*arguments):
    return single_config(CommandLine.parse(["-cd", ".", *arguments]))


def config_in(text):
    Path("robot.yaml").write_text(text)
    return config_of("-cn", "robot")


def outcome(make):
    try:
        return make()
    except UsageError as error:
        return str(error)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("latency.action.lag", "2:30"),
        ("seed", "0012"),
        ("seed", "0x1F"),
        ("steps", "1_000"),
        ("compile", "off"),
        ("init_from", "no"),
        ("init_from", "2027-01-02"),
        ("env.kwargs.push_factor", "-.25"),
        ("env.kwargs.push_factor", "-inf"),
    ],
)
def test_a_file_gives_what_the_command_line_gives(key, value):
    nested = value
    for part in reversed(key.split(".")):
        nested = f"{{{part}: {nested}}}"
    assert outcome(lambda: config_in(nested)) == outcome(lambda: compose([f"{key}={value}"]))


@settings(max_examples=200)
@given(
    st.from_regex(r"[-+]?([0-9_.]{1,4}([eE][-+]?[0-9_]{1,2})?|iNf|nan|TRue|Null)", fullmatch=True)
)
def test_numbers_are_spelt_as_hydra_spells_them(word):
    Path("word.yaml").write_text(f"key: {word}")
    assert repr(read_yaml(Path("word.yaml"))) == repr(parse_overrides([f"key={word}"]))


def test_recipes_and_included_files_are_read_alike():
    Path("recipe").mkdir()
    Path("recipe/mine.yaml").write_text("seed: 011")
    Path("base.yaml").write_text("steps: 0100")
    config = config_in("defaults: [train, base, _self_, override recipe: mine]")
    assert (config.seed, config.steps) == (11, 100)


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_files_on_hydras_search_path_are_read_alike(scheme):
    Path("lab/experiment").mkdir(parents=True)
    Path("lab/experiment/mine.yaml").write_text("# @package _global_\nseed: 011")
    assert compose([f"hydra.searchpath=[{scheme}lab]", "+experiment=mine"]).seed == 11


def test_yamls_own_means_still_work():
    config = config_in(
        "stop_at_return: ~\nlatency: {obs: &link {lag: 2}, action: {<<: *link, drop_prob: .5}}\n"
        "env: {kwargs: {a: 'no', b: !!float 1, on: true}}"
    )
    assert (config.stop_at_return, config.latency.action.lag) == (None, 2)
    assert config.env.kwargs.items() >= {"a": "no", "b": 1.0, "on": True}.items()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "robot.yaml cannot be read: it is empty"),
        ("# later\n", "it is empty"),
        ("seed: 1\nenv:\n  name:\n", "line 3, env.name has no value"),
        ("policy:\n", "line 1, policy has no value"),
        ("env: {name: ~}", "write env=NAME"),
        ("env: {name: ''}", "write env=NAME"),
        ("algo: null", "write algo=NAME"),
        ("recipe: none", "write recipe=none"),
        ("defaults: [train, override optim: ~]", "The config has no optim"),
        ("seed:\xa01\nsteps: 9", r"line 1: 'seed:\xa01'"),
        ("algo.gamma: 0.5", "Nest it under `algo:`"),
        ("env: {kwargs: {pushes: no}}", "Write true or false, or 'no' in quotes"),
        ("env: {kwargs: {masks: [1, 0x10]}}", "env.kwargs.masks is 0x10"),
        ("env: {kwargs: {1: a, 1: b}}", "duplicate key 1"),
    ],
)
def test_what_could_mean_two_things_is_refused_by_name(text, message):
    assert message in outcome(lambda: config_in(text))


@pytest.mark.parametrize("by_format_1", [False, True])
def test_a_runs_config_comes_back_with_text_as_text(by_format_1):
    config = changed(tiny_config(), {"env.kwargs.words": TEXTS, "env.kwargs.numbers": [7, 1e-30]})
    Run(Path()).write_config(config, {"requested": config.plain()})
    if by_format_1:
        Path("config.yaml").write_text(yaml.safe_dump(config.plain()))
    else:
        Path("meta.json").unlink()  # as when the config is copied elsewhere
    assert config_of("-cn", "config") == Run(Path()).config == config


@pytest.mark.parametrize("name", ["ppo", "ars"])
def test_a_stored_run_can_be_repeated(name):
    folder = ROOT / "tests/data/format_1" / name
    repeated = single_config(CommandLine.parse(["-cd", str(folder), "-cn", "config"]))
    assert repeated == parse_config(yaml.safe_load((folder / "config.yaml").read_text()))


def test_an_experiments_choice_wins_over_a_files():
    Path("robot.yaml").write_text("algo: {name: ppo, gamma: 0.5}\noptim: {name: lamb}")
    Path("experiment").mkdir()
    Path("experiment/search.yaml").write_text(
        "# @package _global_\ndefaults: [override /algo: ars]"
    )
    config = config_of("-cn", "robot", "+experiment=search")
    assert (config.algo.name, config.optim.name) == ("ars", "lamb")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("defaults: [_self_, train]\nseed: 3", "`- train` must come first"),
        ("env: {kwargs: {bonus: {0: 1.0}}}", "text for its keys, and not 0"),
        ("env: {kwargs: {wind: None}}", "Write null"),
    ],
)
def test_a_file_that_would_not_mean_what_it_says_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        config_in(text)


def test_none_is_text_only_in_quotes():
    with pytest.raises(UsageError, match="Write null"):
        config_of("+env.kwargs.wind=None")
    config = config_of("+env.kwargs.wind='None'")
    Path("robot.yaml").write_bytes(as_yaml(config.plain()))
    assert config_of("-cn", "robot").env.kwargs["wind"] == "None"


def test_a_recipe_for_an_option_that_does_not_exist_is_refused():
    Path("recipe").mkdir()
    Path("recipe/mine.yaml").write_text("optim: {adam: {lr: 0.1}}")
    with pytest.raises(UsageError, match="optim=adam, which does not exist"):
        config_of("recipe=mine")
