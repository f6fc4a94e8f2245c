import os
import re
import shutil
import subprocess
import sys

import pytest
from PIL import Image, ImageChops

from harness import cli, shell
from robots import robot


def test_without_a_display_it_points_to_a_video(train):
    run = train(robot("Sled"))
    without = {key: value for key, value in os.environ.items() if not key.endswith("DISPLAY")}
    result = shell(f"play {run}", env=without | {"XDG_RUNTIME_DIR": "."})
    assert result.status == 2 and f"rlrun eval {run} --video" in result.err


def test_an_env_without_a_model_points_to_a_video(train):
    result = cli(f"play {train()}")
    assert result.status == 2 and "--video" in result.err


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs Xvfb")
def test_the_viewer_plays_the_episodes_that_a_score_has(train):
    run = train(robot("EvenSled", "latency.action.lag=0..30ms"))
    command = ["xvfb-run", "-a", sys.executable, "-m", "rlrun", "play", run.path, "--episodes=2"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    returns = re.findall(r"Ended after 50 steps, with (\S+)\.\n", result.stdout)
    scored = [cli(f"eval {run} --episodes 1 --json seed={seed}").json() for seed in (0, 1)]
    assert [*map(float, returns)] == pytest.approx([x["return_mean"] for x in scored], rel=0.01)


@pytest.mark.slow
def test_a_video_shows_the_robot_moving(train):
    assert shell(f"eval {train(robot('Arm'))} --video arm.gif").status == 0
    with Image.open("arm.gif") as film:
        first = film.convert("RGB")
        film.seek(film.n_frames - 1)
        assert film.n_frames == 7 and ImageChops.difference(first, film.convert("RGB")).getbbox()
