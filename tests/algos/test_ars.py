import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness import algorithm_of, task, weights_of
from rlrun.algos.ars import Ars


def asked(dims=3, seed=0, **options):
    ars = Ars(dims, generator=torch.Generator().manual_seed(seed), **options)
    candidates = ars.ask().double().numpy()
    return ars, candidates[:: 2 if ars.antithetic else 1] / ars.sigma


def test_defaults():
    ars = Ars(10, sigma=0.5)
    assert (ars.directions, ars.top) == (10, 10)
    assert ars.lr == pytest.approx(0.5 * 0.6 * (3 + math.log(10)) / 10**1.5)
    assert ars.params.tolist() == [0] * 10


def test_candidates_are_mirrored_around_an_assigned_centre():
    ars = Ars(2, directions=3)
    ars.params = [1, -2]
    candidates = ars.ask()
    torch.testing.assert_close(candidates[0::2] + candidates[1::2], torch.tensor([[2.0, -4]] * 3))


def test_graycode_sizes_are_log_uniform():
    _, directions = asked(500, directions=8, sigma=3, sampling="graycode", precision=2)
    exponents = -np.log(np.abs(directions))
    assert exponents.min() >= -1e-6 and exponents.max() <= 2 + 1e-6
    assert exponents.mean() == pytest.approx(1, abs=0.05)
    assert np.sign(directions).mean() == pytest.approx(0, abs=0.05)


@given(st.lists(st.integers(-3, 3), min_size=8, max_size=8), st.integers(1, 4))
def test_the_step_follows_the_paper(scores, top):
    ars, directions = asked(directions=4, top=top, lr=0.3, sigma=0.2, decay=0.5)
    ars.params = torch.ones(3)
    pairs = np.reshape(scores, (4, 2))
    kept = sorted(range(4), key=lambda index: (-pairs[index].max(), index))[:top]
    weights = (pairs[kept, 0] - pairs[kept, 1]) / (pairs[kept].std() or 1)
    step = weights @ directions[kept] / top
    np.testing.assert_allclose(ars.tell(scores), step, atol=1e-5)
    np.testing.assert_allclose(ars.params, 1 - 0.3 * 0.5 + 0.3 * step, atol=1e-5)
    assert ars.evals == 8


@pytest.mark.parametrize("dims", [1, 3])
def test_lipschitz_weights(dims):
    ars, directions = asked(dims, directions=2)
    size = directions[0].std() if dims > 1 else abs(directions[0, 0])
    # c+ = 4 and c- = -2, so the steepest slope is |3 * 4 - 2|. The second pair is level.
    step = ars.tell([5, -1, 1, 1], unperturbed_score=1)
    np.testing.assert_allclose(step, 2 * size * 6 / 10 * directions[0] / 2, atol=1e-6)
    assert ars.evals == 5


def test_one_sided_weights_use_the_whole_population():
    ars, directions = asked(directions=4, top=2, antithetic=False)
    scores = np.array([1.0, 7, 3, 5])
    weights = (scores[[1, 3]] - scores.mean()) / scores.std()
    np.testing.assert_allclose(ars.tell(scores), weights @ directions[[1, 3]] / 2, atol=1e-6)


def test_momentum_scales_by_agreement_with_earlier_steps():
    plain, with_momentum = (asked(50, directions=2, momentum=m)[0] for m in (0, 0.9))
    first = plain.tell([1, 0, 0, 2])
    torch.testing.assert_close(with_momentum.tell([1, 0, 0, 2]), math.e * first)
    plain.ask(), with_momentum.ask()
    second = plain.tell([3, 0, 1, 2])
    agrees = second.sign() == (0.9 * first + second).sign()
    assert not agrees.all()
    expected = second * torch.where(agrees, math.e, 1 / math.e)
    torch.testing.assert_close(with_momentum.tell([3, 0, 1, 2]), expected)


@pytest.mark.parametrize("antithetic", [True, False])
def test_equal_scores_give_a_zero_step(antithetic):
    ars, _ = asked(directions=3, antithetic=antithetic)
    assert ars.tell([0.1] * (6 if antithetic else 3)).tolist() == [0, 0, 0]


def test_misuse_raises_and_changes_nothing():
    with pytest.raises(ValueError, match="top"):
        Ars(3, directions=2, top=3)
    with pytest.raises(RuntimeError, match="ask"):
        Ars(3).tell([1.0])
    ars, _ = asked(directions=1)
    for scores, centre in (([1.0], None), ([1, math.nan], None), ([1, 2], math.inf)):
        with pytest.raises(ValueError, match="scores"):
            ars.tell(scores, centre)
    assert (ars.evals, ars.params.tolist()) == (0, [0, 0, 0])
    torch.testing.assert_close(ars.tell([1, 2]), asked(directions=1)[0].tell([1, 2]))


def test_it_climbs_a_quadratic():
    ars, goal = (
        Ars(5, lr=0.05, sigma=0.1, generator=torch.Generator().manual_seed(0)),
        torch.arange(5.0),
    )
    for _ in range(300):
        ars.tell(-(ars.ask() - goal).square().sum(1))
    assert (ars.params - goal).abs().max() < 0.1


def test_both_signs_of_a_direction_share_their_start_and_noise():
    with algorithm_of("algo=ars algo.sigma=1e-30") as ars:
        ars.iterate(0)()
        returns = ars.collector.returns
    assert returns[0::2].tolist() == returns[1::2].tolist()
    assert len(set(returns.tolist())) == 4


def test_a_finished_episode_adds_nothing_more(train):
    run = train(f"algo=ars {task('RaggedClock')} algo.directions=1 steps=1")
    # Env 0 sees 0, 1, 2 and ends. Env 1 sees 100 to 104.
    assert run.summary["steps"] == 8
    assert run.metrics[0]["train/return"] == (6 + 515) / 2
    assert weights_of(run)["mean"].item() == pytest.approx((3 + 510) / 8)


def test_the_alive_bonus_changes_the_step_but_not_the_reported_return(train):
    plain, reduced = (train(f"algo=ars env=cartpole steps=1 algo.alive_bonus={b}") for b in (0, 1))
    assert plain.metrics[0]["train/return"] == reduced.metrics[0]["train/return"]
    assert plain.metrics[0]["train/step_norm"] > reduced.metrics[0]["train/step_norm"] == 0


def test_an_episode_that_never_ends_is_cut_at_the_cap(train):
    run = train(f"algo=ars {task('Clock')} +env.kwargs.max_steps=null episode_cap=30 steps=1")
    assert (run.summary["steps"], run.summary["length_mean"]) == (8 * 30, 30)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "optim=adamw",
        "algo.episodes=3 algo.lipschitz=true algo.sigma=1 optim.lr=0.3",
        "optim=lamb",
        "policy=mlp policy.hidden=[8] schedule=cosine",
        "algo.lipschitz=true algo.sigma=1 optim.lr=0.1",
        "algo.antithetic=false algo.momentum=0.5 algo.sampling=graycode algo.sigma=0.5",
        "+env.kwargs.discrete=true",
    ],
)
def test_every_variant_learns(train, options):
    settings = f"algo=ars {task('Bandit')} +env.kwargs.discrete=false episode_cap=1"
    run = train(f"{settings} algo.directions=16 steps=3000 {options.replace('+', '++')}")
    assert run.summary["return_mean"] > 0.8


def test_the_horizon_shortens_training_episodes_and_not_the_evaluation(train):
    run = train("algo=ars env=pendulum algo.horizon=30")
    assert {row["train/episode_length"] for row in run.metrics} == {30}
    assert run.summary["length_mean"] == 200
