import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from harness import TINY, cli, gym, shell, task, tiny_config
from rlrun.launch.jobs import Job, Manifest


@pytest.mark.parametrize(
    "arguments", ["--help", "train --help", "list", "train --cfg job", "train steps=0"]
)
def test_looking_around_does_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "rlrun", *arguments.split()]
    imports = subprocess.run(command, capture_output=True, text=True).stderr
    assert " typer\n" in imports
    assert " torch\n" not in imports


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("seed=3 --cfg job steps=9", "steps: 9"),
        ("--cfg job --package optim optim=lamb", "name: lamb"),
        ("--cfg hydra", "sweeper"),
        ("--info defaults", "algo/ppo"),
        ("--hydra-help", "--multirun"),
        ("--help", "policy: cnn, custom, gru, linear, mlp"),
    ],
)
def test_hydras_flags_work_in_any_position(arguments, expected):
    result = cli(f"train {arguments}")
    assert result.status == 0 and expected in result.out


def test_hydras_job_settings_apply():
    Path("needs_variable.py").write_text(
        "import os\nfrom toy_tasks import Clock\nassert os.environ['ROBOT'] == 'r2'\n"
    )
    line = (
        f"train {TINY['ppo']} env=task env.target=needs_variable:Clock +hydra.job.env_set.ROBOT=r2"
    )
    assert cli(line).status == 0


def test_a_run_prints_plain_lines_and_ends_with_what_to_try_next():
    out = cli(f"train {TINY['ppo']} \"hydra.run.dir='my run'\"").out
    assert "\x1b" not in out and "step 320/320" in out and "steps/s" in out
    assert "over 4 fresh episodes" in out and "rlrun margin 'my run'" in out


def test_a_terminal_gets_a_live_bar():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "rlrun", "train", *TINY["ppo"].split(), "steps=6400"]
    process = subprocess.Popen(
        command, stdout=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    )
    os.close(theirs)
    screen = b""
    with pytest.raises(OSError):  # how a terminal says that the program has gone
        while chunk := os.read(ours, 65536):
            screen += chunk
    assert process.wait() == 0
    assert all(text in screen.decode() for text in ("━", "return", "steps/s", "left", "Saved in"))


def test_list_shows_algorithms_environments_and_recipes():
    assert all(word in cli("list").out for word in ("ars", "lamb", "hopper", "ppo_pole"))


def test_eval_uses_the_training_latency_unless_told_otherwise(train):
    run = train("env=cartpole latency.obs.lag=4 steps=1280 optim.lr=0.01")
    scores = [
        cli(f"eval {run} {o} --episodes 30 --json").json()
        for o in ("", "latency.obs.lag=4", "latency.obs.lag=0")
    ]
    assert scores[0] == scores[1] != scores[2]
    assert scores[0]["episodes"] == 30 and scores[0]["length_mean"] == scores[0]["return_mean"]
    assert (
        cli(f"eval {run} env=gym env.id=CartPole-v1 --episodes 70 --json").json()["episodes"] == 70
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("optim.lr=1", "no effect on a trained policy"),
        ("latency.obs.lagg=1", "Did you mean latency.obs.lag"),
        ("env=cartpole", "another observation space"),
        ("--checkpoint newest", "must be best, last, or a file"),
        ("--video clip.avi", ".mp4 or .gif"),
    ],
)
def test_eval_refuses_what_it_cannot_do(train, arguments, message):
    result = cli(f"eval {train('steps=1')} {arguments}")
    assert (result.status, result.out) == (2, "") and message in result.err


def test_an_episode_without_end_is_cut_at_the_stated_cap(train):
    result = cli(f"eval {train(gym('Counter') + ' episode_cap=40 steps=1')} --json")
    assert result.json()["length_mean"] == 40 and "episode_cap=40" in result.err


def test_a_gif_shows_one_whole_episode_and_can_go_to_tensorboard(train):
    run = train("steps=1 eval.video=true")
    length = cli(f"eval {run} --episodes 1 --video clips/a.gif --json").json()["length_mean"]
    assert length - 2 <= Image.open("clips/a.gif").n_frames <= length + 1
    (clip,) = EventAccumulator(str(run)).Reload().Images("eval/video")
    assert clip.encoded_image_string == Path("clips/a.gif").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("env", ["env=hopper", "env=gym env.id=CartPole-v1 env.workers=1"])
def test_an_mp4_needs_no_display(train, env):
    imageio = pytest.importorskip("imageio.v2")
    headless = {key: value for key, value in os.environ.items() if "DISPLAY" not in key}
    result = shell(f"eval {train(env + ' steps=1')} --video a.mp4", env=headless)
    assert result.status == 0, result.err
    frames = np.stack(list(imageio.get_reader("a.mp4").iter_data()))
    assert len(frames) > 3 and frames.std() > 10 and (frames[0] != frames[-1]).any()


def test_check_describes_a_sound_env():
    report = cli("check env=gym env.id=Pendulum-v1 --json").json()
    assert (report["problems"], report["warnings"], report["is_deterministic"]) == ([], [], True)
    assert (report["mean_length"], report["dt"]) == (200, 0.05) and report["steps_per_second"] > 0
    assert -16.3 < report["scales"]["reward"]["min"] < report["scales"]["reward"]["max"] <= 0
    assert "observation[2]" in cli("check env=pendulum").out


@pytest.mark.parametrize(
    ("env", "status", "finding"),
    [
        (
            f"{gym('Counter')} +env.kwargs.unseeded=true",
            0,
            "same seed and actions gave other results",
        ),
        (gym("Counter"), 0, "No episode ended within"),
        (
            f"{gym('Counter')} +env.kwargs.fault=outside",
            0,
            "was 2e+06 at position 0, outside its space",
        ),
        (f"{gym('Counter')} +env.kwargs.fault=blank", 1, "nan as its observation[1] at step 3"),
        (f"{gym('Counter')} +env.kwargs.fault=raise", 1, "gearbox"),
        (f"{task('Misbehaves')} +env.kwargs.sin=mask", 0, "cannot be compiled"),
        (task("Sensors"), 0, "nothing to learn from"),
    ],
)
def test_check_finds_faults(env, status, finding):
    result = cli(f"check {env} episode_cap=50")
    assert result.status == status and finding in result.out


def test_margin_measures_the_jobs_that_it_can_and_names_the_others(train):
    sound = train(f"{task('Bandit')} steps=1", folder="elsewhere").path
    for name in ("bare", "damaged"):
        shutil.copytree(sound, f"sweep/{name}")
    shutil.rmtree("sweep/bare/checkpoints")
    for file in Path("sweep/damaged/checkpoints").iterdir():
        file.write_bytes(file.read_bytes()[:99])
    for name in ("linked", "linked again"):
        Path("sweep", name).symlink_to("../elsewhere")
    Manifest.read(Path("sweep")).record([Job(Path("sweep/waiting"), tiny_config())])
    result = cli("margin sweep --max-lag 1 --episodes 2 --json")
    assert [each["run"] for each in result.json()["runs"]] == ["sweep/linked"]
    skipped = ["sweep/bare", "sweep/damaged", "sweep/waiting"]
    assert [each["run"] for each in result.json()["skipped"]] == skipped
    assert all(f"Skipped {name}: " in result.err for name in skipped)
    assert cli("margin sweep/bare").status == 2
