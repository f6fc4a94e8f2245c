"""Compiled code computes what a task's eager code does, or is not used."""

from pathlib import Path

import pytest
import torch

from harness import Driver, algorithm_of, assert_same_run, cli, metrics_without_clocks
from interruptions import train_with_a_stop
from rlrun.engine import NotRepeatable, Step, compile_steps, exact_arithmetic, record
from rlrun.errors import RunError, UsageError
from rlrun.runs.folder import Run


def impure(name, **kwargs):
    given = " ".join(f"+env.kwargs.{key}={value}" for key, value in kwargs.items())
    return f"env=task env.target=impure_tasks:{name} {given}"


def record_a_step(overrides):
    with Driver(overrides, size=3) as driver:
        driver.reset()
        return record(lambda: driver.env.receive(driver.noise))


@pytest.mark.parametrize(
    ("where", "named"),
    [
        ("attribute", r"Keeps.calls"),
        ("list", r"Keeps.log"),
        ("object", r"Keeps.stage.number"),
        ("namespace", r"Keeps.box.n"),
        ("array", r"Keeps.array"),
        ("class", "shared"),
        ("global", r"impure_tasks.TALLY"),
        ("iterator", r"Keeps.ticks"),
        ("closure", "count"),
    ],
)
def test_a_counter_is_noticed_long_before_it_matters(where, named):
    with pytest.raises(NotRepeatable, match=f"it changes .*{named}"):
        record_a_step(impure("Keeps", where=where, after=10**9))


@pytest.mark.parametrize(
    "source", ["numpy", "python", "own_numpy", "own_python", "new_numpy", "system", "clock", "file"]
)
def test_a_draw_is_noticed_however_rarely_it_matters(source):
    with pytest.raises(NotRepeatable):
        record_a_step(impure("Rarely", source=source))


def test_a_tensor_that_changes_in_place_can_be_compiled():
    assert () in [tensor.shape for tensor in record_a_step(impure("Keeps", where="tensor")).written]


@pytest.mark.parametrize("more", ["", "algo=ars steps=2400"])
def test_a_curriculum_runs_as_written_even_if_compiling_was_asked_for(train, capsys, more):
    settings = f"{impure('Keeps', where='attribute')} {more}"
    run = train(f"{settings} compile=true")
    assert "changes Keeps.calls" in capsys.readouterr().out and run.summary["engine"] == "eager"
    assert (run.metrics[0]["train/return"], run.metrics[-1]["train/return"]) == (5, 10)
    assert metrics_without_clocks(run) == metrics_without_clocks(train(settings))


@pytest.mark.parametrize(
    "where", ["attribute", "list", "object", "array", "tensor", "class", "global"]
)
@pytest.mark.parametrize("more", ["", "+randomize.pay=1..1"], ids=["plain", "randomized"])
def test_what_a_task_keeps_is_resumed_and_is_apart_from_every_score(train, where, more):
    settings = f"{impure('Keeps', where=where, after=40)} {more} eval.every=64"
    run = train(settings)
    assert [row["eval/return"] for row in run.metrics] == [5] * 5
    # The 40th step is the last of each env's eighth episode.
    assert [row["train/return"] for row in run.metrics] == pytest.approx([5, 5, 7, 10, 10])
    stopped = train_with_a_stop(settings, after=2)
    assert "lost" not in cli(f"resume {stopped}").out
    assert_same_run(run, stopped)


def test_what_a_checkpoint_cannot_hold_is_named():
    stopped = train_with_a_stop(impure("Keeps", where="iterator"), after=2)
    assert "lost Keeps.ticks" in cli(f"resume {stopped}").out


@pytest.mark.parametrize("source", ["numpy", "python", "torch", "own_numpy", "own_python"])
def test_a_task_that_draws_its_own_numbers_still_repeats_and_resumes(train, source):
    settings = impure("Rarely", source=source, chance=0.3)
    run, stopped = train(f"{settings} eval.every=64"), train_with_a_stop(settings, after=2)
    assert cli(f"resume {stopped}").status == 0
    returns = [[row["train/return"] for row in each.metrics] for each in (run, stopped)]
    assert returns[0] == returns[1] and len(set(returns[0])) > 1
    assert len({row["eval/return"] for row in run.metrics}) == 1


def test_what_a_task_draws_when_it_is_made_is_the_same_in_every_copy(train):
    run = train(impure("Terrain"))
    assert run.summary["return_mean"] == pytest.approx(run.metrics[-1]["train/return"])


def test_a_parameter_that_the_task_never_reads_is_not_offered(train):
    with pytest.raises(UsageError, match=r"randomize.unread is not offered: .* no method computes"):
        train(f"{impure('Keeps', where='tensor')} +randomize.unread=1..2")


@pytest.mark.parametrize(
    "how", ["index", "negative", "select", "gather", "take", "embedding", "scatter"]
)
def test_a_recorded_step_names_the_line_of_an_index_that_is_out_of_range(how):
    with algorithm_of(impure("Overruns", how=how)) as ppo:
        fast = compile_steps(ppo.engine_steps[:1], 1, 1, print, "graph")
        ppo.engine_steps[0].run = ppo.engine_steps[0].run._fast  # with no eager call to raise first
        ppo.iterate(0)()
        fast.read_faults()()
        ppo.iterate(1)()
        with pytest.raises(RunError, match=r"out of range at .*impure_tasks.py:\d+ \(found = "):
            fast.read_faults()()


@pytest.mark.slow
def test_a_step_with_many_indices_can_be_built():
    """In a time that must not double with each."""
    values, order = torch.arange(4.0), torch.tensor([1, 2, 3, 0])

    def rotate():
        with exact_arithmetic():
            values.copy_(sum(values[order + 0 * turn] for turn in range(50)) / 50)

    step = Step(rotate)
    assert compile_steps([step], 1, 1, print, "native").failure() is None
    step.run(3)
    assert values.tolist() == [3, 0, 1, 2]


@pytest.mark.slow
def test_an_index_out_of_range_in_several_threads_fails_the_run_and_saves_it():
    shape = "algo.num_envs=4096 algo.rollout_steps=7 threads=2 checkpoint.every_seconds=0"
    result = cli(f"train {impure('Overruns')} {shape} compile=true device=cpu hydra.run.dir=run")
    assert result.status == 1 and "found = self.table[row]" in result.err
    summary = Run(Path("run")).summary
    assert (summary["status"], summary["engine"], summary["steps"]) == ("failed", "compiled", 57344)


@pytest.mark.slow
def test_a_tasks_tanh_stays_within_its_range(train):
    run = train(f"{impure('Saturates')} algo=ars algo.directions=500 compile=true")
    assert (run.summary["status"], run.config.backend) == ("finished", "native")


@pytest.mark.parametrize(
    ("first", "then", "by"),
    [("uint8", "int64", 200), ("int32", "int64", 2**32), ("float32", "float64", 1e-9)],
)
def test_a_state_that_needs_more_bits_gets_them(train, first, then, by):
    run = train(f"{impure('Outgrows', first=first, then=then, by=by)} steps=1")
    assert run.summary["return_mean"] == pytest.approx(1 + 2 + 3 + 4 + 5)


@pytest.mark.parametrize(("first", "then"), [("bool", "int64"), ("int64", "float32")])
def test_a_state_that_turns_into_another_kind_of_number_is_refused(train, first, then):
    with pytest.raises(UsageError, match=f"'count' as torch.{then}, but start.* torch.{first}"):
        train(impure("Outgrows", first=first, then=then, by=1))
