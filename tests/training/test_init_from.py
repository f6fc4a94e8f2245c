"""A run with `init_from` keeps the critic and the exploration noise where they fit."""

import pytest
import torch

from harness import algorithm_of
from rlrun.errors import UsageError
from rlrun.runs.checkpoints import load_checkpoint

SOURCE = "env=pendulum optim.lr=0.01"


@pytest.mark.parametrize(
    ("more", "keeps_critic", "keeps_noise"),
    [
        ("", True, True),
        ("latency.obs.lag=1", True, True),
        ("init_critic=false", False, True),
        ("init_noise=false", True, False),
        ("algo.gamma=0.9", False, True),
        ("algo.initial_std=0.2", True, False),
        ("algo.initial_std=0.2 init_noise=true", True, True),
        ("env=gym env.id=Pendulum-v1", False, True),
    ],
)
def test_what_fits_is_kept(train, more, keeps_critic, keeps_noise):
    source = train(SOURCE)
    stored = load_checkpoint(source).checkpoint
    with algorithm_of(f"{SOURCE} init_from={source} {more}") as ppo:
        views, first_layer = ppo.model.views, stored["critic"]["weights"]["critic.0.weight"]
        assert views["critic.0.weight"][:, :3].equal(first_layer) is keeps_critic
        assert not views["critic.0.weight"][:, 3:].any()
        assert bool(ppo.reward_scale.statistics.count) is keeps_critic
        assert views["log_std"].equal(stored["policy"]["exploration"]["log_std"]) is keeps_noise


def test_the_config_records_what_was_kept(train):
    searched = train("algo=ars env=pendulum policy=mlp")
    tuned = train(f"{SOURCE} init_from={searched}")
    assert (tuned.config.init_critic, tuned.config.init_noise) == (False, False)
    again = train(f"{SOURCE} init_from={tuned} steps=1 optim.lr=1e-12")
    assert (again.config.init_critic, again.config.init_noise) == (True, True)
    torch.testing.assert_close(
        *(load_checkpoint(run).checkpoint["critic"]["weights"] for run in (tuned, again))
    )


def test_insisting_on_what_does_not_fit_is_refused(train):
    with pytest.raises(UsageError, match=r"init_critic=true .* algo.gamma=0.99"):
        train(f"{SOURCE} init_from={train(SOURCE)} algo.gamma=0.9 init_critic=true")
