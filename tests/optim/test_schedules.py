import pytest
import torch

from rlrun.config.optim import AdaptiveKlConfig
from rlrun.optim import ConstantLrScheduler, CosineLrScheduler, LinearLrScheduler
from rlrun.optim.rate import LearningRate


def test_worked_values():
    steps = (0, 5, 10, 35, 60, 110, 999)
    cosine, linear = CosineLrScheduler(2, 10, 110), LinearLrScheduler(2, 10, 110)
    assert [*map(cosine.get_lr, steps)] == pytest.approx([0, 1, 2, 1.736396, 1.1, 0.2, 0.2])
    assert [*map(linear.get_lr, steps)] == pytest.approx([0, 1, 2, 1.55, 1.1, 0.2, 0.2])
    assert CosineLrScheduler(2, 0, 10).get_lr(0) == ConstantLrScheduler(2).get_lr(999) == 2


def test_the_decay_must_end_after_the_warm_up():
    with pytest.raises(ValueError, match="lr_decay_steps"):
        CosineLrScheduler(1, warmup_steps=10, lr_decay_steps=10)


def test_adaptive_kl_steers_within_its_limits():
    rate = LearningRate(AdaptiveKlConfig(), 3e-3, 1)

    def after(*kls):
        return [rate.advance(torch.tensor([0]), torch.tensor(kl)).item() for kl in kls]

    assert after(0.021, 0.019, 0.006, 0.004) == pytest.approx([2e-3, 2e-3, 2e-3, 3e-3])
    assert (after(*[0.0] * 9)[-1], after(*[1.0] * 30)[-1]) == pytest.approx((1e-2, 1e-5))


def test_in_training_a_step_is_one_optimizer_update(train):
    run = train("optim.lr=0.01 schedule.warmup_fraction=0.25")  # 5 iterations of 4 updates
    expected = [CosineLrScheduler(0.01, 5, 20).get_lr(update) for update in (3, 7, 11, 15, 19)]
    assert [row["train/lr"] for row in run.metrics] == pytest.approx(expected)


def test_ars_decays_over_its_environment_steps(train):
    run = train("algo=ars schedule=linear optim.lr=1 steps=3000 schedule.warmup_fraction=0")
    rates = [row["train/lr"] for row in run.metrics]
    assert rates[0] == 1 and rates == sorted(rates, reverse=True) and rates[-1] < 0.15
