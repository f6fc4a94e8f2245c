"""The manual's examples and commands work as they are written."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rlrun
from harness import ROOT, cli
from rlrun.launch.command_line import CommandLine
from rlrun.launch.grid import expand
from scripts import config_reference

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = ROOT / "docs/examples"


def blocks(language):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [block for page in PAGES for block in pattern.findall(page.read_text())]


def commands(page):
    text = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
    return [line for line in text.splitlines() if line.startswith("rlrun ")]


TRAIN_LINES = [line for page in PAGES for line in commands(page) if line.startswith("rlrun train")]

_BRIEF = "steps=1 eval.episodes=2 compile=false"
SHORTENED = {
    "train": _BRIEF,
    "tune": f"{_BRIEF} --trials 2 --finalists 1 --seeds 1",
    "margin": "--episodes 2",
}
# These need a cluster, an environment or a display, and have tests of their own.
ELSEWHERE = re.compile("hydra/launcher|mjlab|rlrun play")


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if not all(map(ELSEWHERE.search, commands(page)))],
    ids=lambda page: page.name,
)
def test_a_pages_commands_run_in_their_order_with_fewer_steps(page):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    assert cli(f"train {_BRIEF} hydra.run.dir=RUN").status == 0
    for line in commands(page):
        if not ELSEWHERE.search(line):
            brief = re.sub(r" steps=\S+", " steps=9000", line)
            words = shlex.split(re.sub(r"--time-to \S+", "--time-to -9999", brief), comments=True)
            result = cli(f"{shlex.join(words[1:])} {SHORTENED.get(words[1], '')}")
            assert result.status == 0, f"{line}\n{result.err}"


@pytest.mark.parametrize("line", TRAIN_LINES)
def test_each_train_command_gives_valid_configs(line, monkeypatch):
    if "mjlab" in line:
        pytest.importorskip("mjlab")  # whose task brings its own settings
    monkeypatch.syspath_prepend(EXAMPLES)
    assert expand(CommandLine.parse(shlex.split(line, comments=True)[2:]), Path("sweep"))


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: str(len(code)))
def test_each_python_example_runs(code, capsys):
    exec(code, {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("name", ["gentle_ppo", "residual", "cem", "reinforce", "arm"])
def test_the_manual_shows_each_example_as_it_is_tested(name):
    code = (EXAMPLES / f"{name}.py").read_text().split('"""\n\n', 1)[1]
    assert code in blocks("py")


def test_the_config_reference_is_current():
    assert config_reference.PAGE.read_text() == config_reference.reference()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_example_task_learns_and_deploys_without_torch():
    shutil.copy(EXAMPLES / "drone.py", ".")
    (line,) = [line for line in TRAIN_LINES if re.search("drone:Drone.*steps=3e5$", line)]
    assert cli("check env=task env.target=drone:Drone --json").json()["warnings"] == []
    run = rlrun.train(
        [*line.split()[2:], "steps=1e5", "+randomize.mass=0.9..1.1", "latency.obs.lag=30ms"]
    )
    assert run.summary["return_mean"] > 150
    assert cli(f"export {run}").status == 0
    without_torch = """import runpy, sys; sys.modules.update(torch=None, rlrun=None)
del sys.argv[0]; runpy.run_path(sys.argv[0])"""
    command = [
        sys.executable,
        "-c",
        without_torch,
        EXAMPLES / "deploy.py",
        run.path / "policy.onnx",
    ]
    assert (
        "steps match. Call it every 0.02 s"
        in subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    )


@pytest.mark.slow
def test_the_example_robot_learns_to_reach():
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    (line,) = [line for line in TRAIN_LINES if "arm:Arm" in line]
    assert rlrun.train(line.split()[2:]).summary["success_rate"] >= 0.9
