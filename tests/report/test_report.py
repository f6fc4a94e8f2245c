import base64
import csv
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from harness import ROOT, cli, task, tiny_config
from rlrun.config.keys import with_values
from rlrun.config.parse import parse_config
from rlrun.launch.jobs import Job, Manifest
from rlrun.tools.report.statistics import (
    aggregate_curve,
    interquartile_mean,
    probability_of_beating,
)

HOSTILE = "<script>document.title='run'</script> $x_1$ & [b]100%"


def write_run(folder, final, status="finished", **settings):
    """A run whose evaluations climb in a line from 0 to `final`."""
    values = with_values(
        tiny_config().plain(), {key.replace("__", "."): x for key, x in settings.items()}
    )
    rows = [{"step": 100 * i, "seconds": 2.0 * i, "eval/return": final * i / 4} for i in range(5)]
    summary = {
        "status": status,
        "steps": 400,
        "return_mean": final if status == "finished" else None,
    }
    Path(folder).mkdir(parents=True)
    Path(folder, "config.yaml").write_text(yaml.safe_dump(values))
    Path(folder, "meta.json").write_text(json.dumps({"requested": values}))
    Path(folder, "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    if status:
        Path(folder, "summary.json").write_text(json.dumps(summary))


def test_groups_their_statistics_and_the_seeds_that_did_not_finish():
    for seed, final in enumerate([0, 80, 100, 900]):
        write_run(f"runs/a{seed}", final, seed=seed, threads=1 + seed)
    for seed, (final, status) in enumerate([(90, "finished"), (10, "failed"), (10, None)]):
        write_run(f"runs/b{seed}", final, status, seed=seed, latency__obs__lag=4, algo__gamma=0.5)
    write_run("runs/other", 5, env__name="cartpole")
    write_run("runs/repeat", 999, seed=0, env__name="cartpole")
    Path("runs/a0/margin.json").write_text("damaged")
    Manifest.read(Path("runs")).record([Job(Path("runs/waiting"), tiny_config("seed=9"))])
    cartpole, pole = cli("report runs --threshold 60 --json").json()["environments"]
    plain, lagged = pole["groups"]
    assert (plain["group"], lagged["group"]) == ("latency.obs.lag=0", "latency.obs.lag=4")
    assert plain["iqm_low"] < plain["iqm"] == 90 < plain["iqm_high"]
    assert (plain["reached"], plain["steps_to_threshold"], plain["seconds_to_threshold"]) == (
        3,
        300,
        6,
    )
    assert (plain["not_finished"], lagged["not_finished"]) == (
        "1 not started",
        "1 failed, 1 unfinished",
    )
    assert (lagged["iqm"], lagged["iqm_low"], lagged["steps_to_threshold"]) == (90, None, None)
    assert pole["comparisons"][0]["probability"] == 0.5
    assert [row["settings"] for row in pole["differences"]] == ["algo.gamma=0.99", "algo.gamma=0.5"]
    assert [(row["status"], row["return"]) for row in cartpole["runs"]] == [
        ("finished", 5),
        ("repeated", None),
    ]
    assert "4 of them did not finish" in Path("runs/report.html").read_text()
    assert "1 failed, 1 unfinished" in cli("report runs").out


@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=6)] * 2)
def test_the_probability_of_beating_counts_pairs(ours, theirs):
    wins = [1 if x > y else 0.5 * (x == y) for x in ours for y in theirs]
    assert probability_of_beating(ours, theirs) == pytest.approx(np.mean(wins))


def test_the_interval_usually_covers_the_true_value():
    estimate = interquartile_mean(np.random.default_rng(0).normal(size=(150, 20)))
    assert 0.85 < ((estimate.low < 0) & (estimate.high > 0)).mean() < 1


def test_a_seed_that_ended_early_stays_in_the_curve():
    grid, estimate = aggregate_curve([np.array([[0, 0], [5, 2.0]]), np.array([[0, 0], [10, 8.0]])])
    assert (grid[-1], estimate.value[-1]) == (10, 5)


def hostile_report():
    write_run("=1+1", 1, env__kwargs__label=HOSTILE)
    write_run("b", 2, env__kwargs__label="_plain")
    return cli("report =1+1 b --out out/page.html")


def test_names_stay_text_in_every_format():
    assert HOSTILE in hostile_report().out
    page, files = Path("out/page.html").read_text(), Path("out/page_files")
    assert "<script" not in page and not re.search(r'(src|href)="(?!data:)', page)
    svg = (files / "pole_learning.svg").read_text()
    assert "<script" not in svg and "$x_1$ &amp; [b]100%" in svg
    assert base64.b64encode(svg.encode()).decode() in page
    assert r"\$x\_1\$ \& {[}b{]}100\%" in (files / "pole_groups.tex").read_text()
    with (files / "pole_runs.csv").open() as file:
        assert [row["folder"] for row in csv.DictReader(file)] == ["'=1+1", "b"]


def test_measured_margins_are_included(train):
    run = train(f"{task('Bandit')} steps=640 optim.lr=0.01")
    cli(f"margin {run} --max-lag 2")
    (section,) = cli(f"report {run} --json").json()["environments"]
    assert section["margins"][0]["action_lag"] == "keeps 90% of its score at 0 steps"
    assert list(run.path.glob("report_files/*margins.svg"))
    cli(f"resume {run} steps=704")
    assert cli(f"report {run} --json").json()["environments"][0]["margins"] == []


@pytest.mark.slow
def test_a_browser_shows_the_figure_and_runs_nothing(tmp_path):
    browser = shutil.which("chromium") or pytest.skip("needs chromium")
    hostile_report()
    # A page of the test's own looks into a copy of the report, which forbids scripts.
    page = re.sub(r"<meta http-equiv[^>]*>", "", Path("out/page.html").read_text())
    probe = (
        "<script>onload = () => document.body.append('widths ' + "
        "[...document.images].map(i => i.naturalWidth > 0))</script>"
    )
    Path("probe.html").write_text(page + probe)
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run "
        "--disable-background-networking --disable-component-update --disable-sync --dump-dom"
    )
    command = [
        browser,
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    dom = subprocess.run(
        [*command, (tmp_path / "probe.html").as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    assert "<title>rlrun report</title>" in dom and "widths true" in dom
    assert "&lt;script&gt;document.title" in dom


def test_runs_behind_links_count_once_and_broken_links_are_named():
    for seed in range(3):
        write_run(f"store/sweep/{seed}", 10, seed=seed)
    write_run("store/unrelated", 99, seed=7)
    write_run("store/picks/own", 10, seed=3)
    links = {"a": "../sweep/0", "all": "../sweep", "latest": "own", "up": "..", "here": "."}
    for name, target in (links | {"gone": "nowhere", "knot": "knot"}).items():
        Path("store/picks", name).symlink_to(target)
    result = cli("report store/picks store/sweep/1 --json")
    (section,) = result.json()["environments"]
    found = [row["folder"].removeprefix("store/picks/") for row in section["runs"]]
    assert found == ["a", "all/1", "all/2", "own"]
    assert all(f"picks/{name} is left out" in result.err for name in ("gone", "knot", "up"))


def test_the_return_is_named_for_the_policy_that_it_belongs_to():
    write_run("run", 10)
    for text in (cli("report run").out, Path("run/report.html").read_text()):
        assert "Return of the delivered policy" in text and "final return" not in text.lower()


def test_a_seed_that_was_stopped_has_not_missed_the_threshold():
    for seed, status in enumerate(["finished", "interrupted", None]):
        write_run(f"runs/{seed}", 100 if status == "finished" else 1, status, seed=seed)
    (section,) = cli("report runs --threshold 50 --json").json()["environments"]
    assert section["groups"][0]["steps_to_threshold"] == 200


def test_a_seed_whose_log_is_lost_is_named_and_has_not_missed_the_threshold():
    for seed in range(2):
        write_run(f"runs/{seed}", 100, seed=seed)
    Path("runs/1/metrics.jsonl").unlink()
    result = cli("report runs --threshold 50 --json")
    assert result.json()["environments"][0]["groups"][0]["steps_to_threshold"] == 200
    assert "runs/1/metrics.jsonl is missing" in result.err


def test_a_log_that_was_sorted_by_its_returns_gives_the_same_times():
    write_run("run", 100)
    log = Path("run/metrics.jsonl")
    log.write_text("\n".join(reversed(log.read_text().splitlines())))
    (section,) = cli("report run --threshold 50 --json").json()["environments"]
    assert section["groups"][0]["steps_to_threshold"] == 200


def test_a_curve_goes_on_after_a_broken_line_which_is_named():
    write_run("run", 100)
    log = Path("run/metrics.jsonl")
    log.write_text(log.read_text().replace('"step": 100,', '"step": 100'))
    result = cli("report run --threshold 70 --json")
    assert result.json()["environments"][0]["groups"][0]["steps_to_threshold"] == 300
    assert "from line 2" in result.err


def test_a_run_of_format_1_shares_its_group_with_a_new_one():
    old = Path(shutil.copytree(ROOT / "tests/data/format_1/ars", "runs/old"))
    requested = json.loads((old / "meta.json").read_text())["requested"]
    write_run("runs/new", 10)
    today = parse_config(requested | {"seed": 5, "episode_cap": "auto"}).plain()
    Path("runs/new/meta.json").write_text(json.dumps({"requested": today}))
    Path("runs/new/config.yaml").write_text(yaml.safe_dump(today))
    (section,) = cli("report runs --json").json()["environments"]
    assert [group["finished"] for group in section["groups"]] == [2]
