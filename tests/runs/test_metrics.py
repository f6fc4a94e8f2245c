import json
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from harness import cli
from interruptions import train_with_a_stop
from rlrun.errors import UsageError
from rlrun.runs.folder import Run
from rlrun.runs.metrics import MetricsLog

RUN, LOG = Run(Path()), Path("metrics.jsonl")

RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "no final newline": str.rstrip,
    "compact": lambda text: text.replace(" ", ""),
    "through a table": lambda text: text.replace("}", ', "x": null, "y": NaN, "note": "é"}'),
    "broken line": lambda text: text.replace("\n", '\n{"step": 1\n', 1),
    "lines that are no rows": lambda text: f'[]\n{{"note": 1}}\n{text}',
    "zeros from a power cut": lambda text: text.replace("\n", "\r\n") + "\0" * 9,
}


def log_steps(resumed_at, steps):
    log = MetricsLog(RUN, {}, resumed_at)
    for step in steps:
        log.add(step, 0.5, {"score": -step})
    log.close()


def steps_in_events():
    return [event.step for event in EventAccumulator(".").Reload().Scalars("score")]


@pytest.mark.parametrize("resaved", RESAVED.values(), ids=RESAVED)
@pytest.mark.parametrize("checkpoint", [2, 3])
def test_every_row_stays_once_however_the_log_was_saved(resaved, checkpoint):
    log_steps(0, [1, 2, 3])
    LOG.write_bytes(resaved(LOG.read_text()).encode())
    log_steps(checkpoint, range(checkpoint + 1, 6))
    assert RUN.metrics == [{"step": step, "seconds": 0.5, "score": -step} for step in range(1, 6)]
    assert steps_in_events() == [1, 2, 3, 4, 5]


def test_what_the_user_added_stays():
    log_steps(0, [1, 2])
    LOG.write_bytes(LOG.read_bytes().replace(b"}\n", b', "by": "me"}\ncaf\xe9\n', 1) + b"# so far")
    before = LOG.read_bytes()
    log_steps(2, [3])
    assert LOG.read_bytes().startswith(before + b"\n{")


def test_a_log_in_another_form_is_refused_and_left_as_it_is():
    log_steps(0, [1, 2])
    LOG.write_bytes(utf_16 := LOG.read_text().encode("utf-16"))
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        log_steps(2, [3])
    assert LOG.read_bytes() == utf_16


def test_tensorboard_keeps_the_steps_that_the_log_has_lost():
    log_steps(0, [1, 2, 3])
    LOG.unlink()
    log_steps(2, [3, 4])
    assert steps_in_events() == [1, 2, 3, 4]


def test_a_run_resumes_after_all_its_files_were_saved_on_windows():
    run = train_with_a_stop("", after=3)
    for name in ("config.yaml", "meta.json", "summary.json", "metrics.jsonl"):
        file = run.path / name
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert cli(f"resume {run}").status == 0
    with (run.path / "metrics.jsonl").open() as lines:
        assert [json.loads(line)["step"] for line in lines] == [64, 128, 192, 256, 320]
