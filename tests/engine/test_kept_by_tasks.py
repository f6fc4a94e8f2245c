"""What a task keeps in unusual places."""

from types import SimpleNamespace

import pytest
import torch

from harness import algorithm_of, cli, everyday, logged
from interruptions import train_with_a_stop
from rlrun.errors import UsageError
from rlrun.variables.attributes import Attributes


def test_a_counter_in_a_closure_stays_out_of_scores_and_is_named_when_lost(train):
    settings = "env=task env.target=impure_tasks:Keeps +env.kwargs.where=closure"
    run = train(f"{settings} +env.kwargs.after=40 eval.every=64")
    assert [row["eval/return"] for row in run.metrics] == [5] * 5
    assert "lost Keeps.advance" in cli(f"resume {train_with_a_stop(settings, after=2)}").out


@pytest.mark.filterwarnings("ignore:.*to a meta parameter")
def test_a_constant_that_was_made_on_first_use_is_resumed_on_the_tasks_device():
    settings = "env=task env.target=impure_tasks:Lazy"
    with algorithm_of(settings) as first, algorithm_of(settings, device="meta") as second:
        second.env.load_state_dict(first.env.state_dict())
        with torch.no_grad():
            second.engine_steps[0].run(1)


@pytest.mark.parametrize("name", ["CountsOnClass", "CountsInField", "CountsOnModule"])
def test_a_tensor_that_copies_of_a_task_share_reaches_no_score(train, name):
    run = train(f"{everyday(name, None)} eval.every=64 eval.sample=false")
    assert {*logged(run, "eval/return"), run.summary["return_mean"]} == {10}
    assert logged(run, "train/return") == [34, 98, 162, 226, 290]


def test_a_task_that_normalizes_its_own_observations_is_refused(train):
    with pytest.raises(UsageError, match=r"seen before, through CentresItself\.mean"):
        train(everyday("CentresItself", None))


def test_a_tensor_that_is_replaced_counts_as_changed_wherever_the_new_one_lies():
    owner = SimpleNamespace(mean=torch.zeros(()))
    attributes = Attributes(owner)
    for _ in range(100):
        owner.mean = owner.mean + 1
        assert attributes.changed()
