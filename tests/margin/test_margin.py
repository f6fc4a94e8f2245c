import json
from pathlib import Path

import pytest
from PIL import Image

from harness import cli, gym, task
from rlrun.tools.margin.result import Axis, Point


def axis_with(scores, dt=None):
    points = [
        Point(value=lag, return_mean=0, interval=(0, 0), score=s) for lag, s in enumerate(scores)
    ]
    return Axis(title="", unit="steps", dt=dt, points=points)


@pytest.mark.parametrize(
    ("scores", "dt", "verdict"),
    [
        ([1, 0.95, 0.9, 0.2], 0.12, "keeps 90% of its score from 0 to 240 ms"),
        ([0.95, 0.1, 1, 1, 0], None, "keeps 90% of its score at 0 steps and from 2 to 3 steps"),
        ([0, 1, 1], None, "from 1 to 2 steps (the most tested)"),
        ([0.5, 0.1], None, "at none of the values tested"),
        ([None, None], None, "no better than no control"),
    ],
)
def test_verdicts_do_not_assume_that_less_lag_is_easier(scores, dt, verdict):
    assert axis_with(scores, dt).verdict.endswith(verdict)


def test_each_point_is_what_eval_gives_for_that_setting(train):
    run = train(
        "env=pendulum algo=ars algo.directions=256 algo.top=32 "
        "algo.sigma=0.5 optim.lr=0.5 steps=1.5e6 policy.hidden=[8]"
    )
    (margin,) = cli(f"margin {run} --episodes 30 --max-lag 4 --json").json()["runs"]

    def evaluated(overrides):
        return pytest.approx(
            cli(f"eval {run} {overrides} --episodes 30 --json").json()["return_mean"], rel=2e-3
        )

    axes, floor, reference = margin["axes"], margin["no_control_return"], margin["reference_return"]
    assert axes["obs_lag"]["points"][3]["return_mean"] == evaluated("latency.obs.lag=3")
    assert axes["mass"]["points"][-1]["return_mean"] == evaluated("+randomize.mass=2")
    assert margin["lag_grid"]["return_mean"][1][2] == evaluated(
        "latency.obs.lag=1 latency.action.lag=2"
    )
    # Returns are negative here, and the score still runs from 0 without control to 1 as trained.
    assert floor < reference < 0 and axes["obs_lag"]["points"][0]["score"] == pytest.approx(
        1, abs=0.01
    )
    noisiest = axes["noise"]["points"][-1]
    assert noisiest["score"] == pytest.approx(
        (noisiest["return_mean"] - floor) / (reference - floor)
    )
    assert noisiest["interval"][0] < noisiest["return_mean"] < reference
    assert json.loads((run.path / "margin.json").read_text()) == margin
    assert Image.open(run.path / "margin.png").width > 1000


def test_several_runs_of_any_kind_are_drawn_together(train):
    train(f"{task('Sensors')} steps=1 +latency.sensors.imu.lag=1", folder="runs/a=$1$")
    train(f"{gym('Counter')} +env.kwargs.length=4 steps=1", folder="runs/b")
    result = cli("margin 'runs/a=$1$' runs/b --episodes 2 --max-lag 2 --out both.svg")
    assert result.status == 0 and result.out.count("Observation lag: ") == 2
    assert all(f">{name}<" in Path("both.svg").read_text() for name in ("runs/a=$1$", "runs/b"))


def test_the_training_lag_is_always_on_the_curve(train):
    (margin,) = cli(f"margin {train('latency.obs.lag=250ms steps=1')} --max-lag 1 --json").json()[
        "runs"
    ]
    assert [point["value"] for point in margin["axes"]["obs_lag"]["points"]] == [0, 1, 2.5]
