import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Normal

import rlrun
from harness import algorithm_of, gym, task, weights_of
from rlrun.core.observations import VECTOR
from robots import robot

PROBE = "algo.scale_rewards=false optim.lr=0.01 schedule=constant algo.gamma=0.9 algo.epochs=4"


def learned_values(overrides, observations, iterations=60):
    with algorithm_of(f"{PROBE} policy.normalize_obs=false {overrides}") as ppo:
        for iteration in range(iterations):
            ppo.iterate(iteration)()
        values, _ = ppo.model.critic(ppo.model.views, torch.tensor(observations)[:, None])
    return values.flatten().tolist()


def test_value_of_a_single_step_is_its_reward():
    values = learned_values(f"{task('Clock')} +env.kwargs.ends_at=1 +env.kwargs.pay=3", [0.0], 25)
    assert values == pytest.approx([3], abs=0.05)


def test_value_is_discounted():
    values = learned_values(f"{task('Clock')} +env.kwargs.ends_at=3", [0.0, 1.0, 2.0], 40)
    assert values == pytest.approx([2.71, 1.9, 1], abs=0.1)


def test_value_looks_past_the_time_limit():
    values = learned_values(f"{task('Clock')} +env.kwargs.visible=0", [0.0])
    assert values == pytest.approx([10], abs=0.2)


@pytest.mark.parametrize("lag", [0, 2])
def test_a_time_out_bootstraps_from_what_the_critic_would_have_seen(lag):
    settings = f"{task('Clock')} +env.kwargs.max_steps=3 policy.normalize_obs=false"
    with algorithm_of(f"{settings} latency.obs.lag={lag} policy.action_history=0") as ppo:
        ppo.model.critic = lambda weights, x, hidden: (x[:, -1:] + 100 * x[:, :1], None)
        ppo.learner.learn = ppo.learner.conclude = ppo.learner.must_be_finite = dict
        ppo.iterate(0)()
        # The critic's last input is the true time, and its first the time that the actor sees.
        assert ppo.rollout["next_value"][:3, 0].tolist() == [
            t + 100 * max(0, t - lag) for t in (1, 2, 3)
        ]
        assert ppo.rollout[VECTOR][3, 0, 0] == 0


def test_two_step_episodes_have_no_filler_transitions(train):
    run = train(f"{gym('Counter')} +env.kwargs.length=2 steps=64")
    assert run.summary["steps"] == 64
    assert run.metrics[0]["train/episode_length"] == 2
    statistics = weights_of(run)
    assert (statistics["count"], statistics["mean"][0]) == (64, 0.5)


@pytest.mark.parametrize(
    "overrides",
    ["", "env=cartpole policy=gru algo.sequence_steps=8", "latency.obs.lag=0..3", task("Sensors")],
)
def test_every_update_starts_at_a_probability_ratio_of_one(overrides):
    with algorithm_of(f"{overrides} algo.epochs=1 algo.minibatches=1 optim.lr=0.01") as ppo:
        for iteration in range(3):
            scalars = ppo.iterate(iteration)().scalars
            assert scalars["train/kl"] == pytest.approx(0, abs=1e-6)
            assert scalars["train/clip_fraction"] == 0


@pytest.mark.parametrize("env", ["pendulum", "cartpole policy=gru"])
def test_the_first_update_sees_the_probabilities_with_which_the_policy_acted(env):
    with algorithm_of(f"env={env} algo.epochs=1 algo.minibatches=1 optim.lr=0.1") as ppo:
        for number in range(3):
            assert abs(ppo.iterate(number)().scalars["train/kl"]) < 1e-6


@pytest.mark.parametrize("history", ["", "policy.obs_history=1 policy.action_history=2"])
def test_the_symmetry_loss_makes_a_policy_answer_mirrored_episodes_alike(history, train):
    def asymmetry(coefficient):
        sizes = "steps=3000 algo.num_envs=16 optim.lr=0.01"
        run = train(robot("EvenSled", f"{sizes} {history} algo.symmetry_coef={coefficient}"))
        episode = np.random.default_rng(0).uniform(-0.5, 0.5, (20, 4)).astype(np.float32)
        seen, mirrored = (
            np.stack(list(map(rlrun.load_policy(run.path / "checkpoints/last.pt"), observations)))
            for observations in (episode, episode * np.float32([-1, 1, -1, 1]))
        )
        return np.abs(seen + mirrored).mean() / np.abs(seen).mean()

    assert asymmetry(30) < 0.25 * asymmetry(0)


@pytest.mark.parametrize("env", ["pendulum", "cartpole"])
def test_the_gradient_is_that_of_the_textbook_loss(env):
    options = "algo.clip_value=0.05 algo.entropy_coef=0.3 algo.clip_ratio=0.05 algo.minibatches=1"
    with algorithm_of(f"env={env} policy.hidden=[5] {options}") as ppo:
        ppo.iterate(0)()
        ppo.model.weights += 0.1 * torch.randn_like(ppo.model.weights)
        rows = torch.arange(ppo.rollout["value"].numel())
        ours, _ = ppo.learner._gradient(rows[None], torch.ones(len(rows)) / len(rows))
        data = {key: value.flatten(0, 1) for key, value in ppo.rollout.items()}
        x = ppo.rollout[VECTOR].flatten(0, 1)
        advantage, target = data["advantage"], data["return"]
    flat = ppo.model.weights.clone().requires_grad_()
    w = ppo.model.layout.views(flat)

    def network(name):
        hidden = torch.nn.functional.linear(x, w[f"{name}.0.weight"], w[f"{name}.0.bias"]).tanh()
        return torch.nn.functional.linear(
            hidden, w[f"{name}.output.weight"], w[f"{name}.output.bias"]
        )

    if env == "pendulum":
        distribution = Normal(network("actor")[:, 0], w["log_std"].exp())
    else:
        distribution = Categorical(logits=network("actor"))
    ratio = (distribution.log_prob(data["choice"][:, 0]) - data["log_prob"]).exp()
    surrogate = torch.min(ratio * advantage, ratio.clamp(0.95, 1.05) * advantage)
    value = network("critic")[:, 0]
    clipped = data["value"] + (value - data["value"]).clamp(-0.05, 0.05)
    error = torch.max((value - target) ** 2, (clipped - target) ** 2)
    (-surrogate + 0.5 * error - 0.3 * distribution.entropy()).mean().backward()
    assert ((ratio - 1).abs() > 0.05).any()
    torch.testing.assert_close(ours, flat.grad, atol=1e-5, rtol=1e-4)


def test_the_gradient_is_clipped():
    settings = "optim=sgd optim.lr=1 schedule=constant algo.epochs=1 algo.minibatches=1"
    with algorithm_of(f"{settings} algo.max_grad_norm=0.01") as ppo:
        before = ppo.model.weights.clone()
        ppo.iterate(0)()
        assert (ppo.model.weights - before).norm() == pytest.approx(0.01, rel=1e-3)


def test_the_kl_stop_leaves_the_rest_of_an_update_undone():
    with algorithm_of(
        "algo.target_kl=1e-6 optim.lr=0.01 schedule=constant algo.minibatches=4"
    ) as ppo:
        ppo.iterate(0)()
        assert ppo.learner.optimizer.moments.tensors["mean_of_one"] == pytest.approx(1 - 0.9**1)


def test_reward_scaling_makes_the_reward_unit_irrelevant():
    targets = []
    for pay in (1, 1000):
        with algorithm_of(f"{task('Clock')} +env.kwargs.pay={pay}") as ppo:
            assert ppo.iterate(0)().return_sum == 12 * 5 * pay
            targets.append(ppo.rollout["return"].clone())
    torch.testing.assert_close(*targets, rtol=1e-4, atol=1e-4)


def test_correlated_exploration_keeps_its_spread():
    with algorithm_of(f"{task('Echo')} algo.num_envs=2000 algo.noise_correlation=0.5") as ppo:
        ppo.collect()
        late = ppo.rollout["choice"][-2:, :, 0]
    assert late.std() == pytest.approx(0.6, rel=0.05)
    assert late.corrcoef()[0, 1] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("optim", ["adamw", "lamb", "sgd"])
@pytest.mark.parametrize("discrete", [True, False])
def test_each_optimizer_learns_at_its_own_rate(train, optim, discrete):
    run = train(
        f"{task('Bandit')} +env.kwargs.discrete={discrete} optim={optim} steps=3000 algo.epochs=4"
    )
    assert run.summary["return_mean"] > 0.8


def test_a_gru_solves_a_task_that_needs_memory(train):
    settings = f"{task('Recall')} steps=24000 algo.num_envs=64 optim.lr=0.01 eval.episodes=100"
    assert (
        train(f"{settings} policy=gru policy.memory=16 policy.hidden=[]").summary["return_mean"]
        == 1
    )
    assert train(settings).summary["return_mean"] < 0.4


def test_a_cnn_learns_from_pixels_that_are_stored_as_bytes(train):
    settings = f"{gym('Dot')} policy=cnn policy.channels=[8] policy.features=32 algo.num_envs=16"
    with algorithm_of(settings) as ppo:
        ppo.collect()
        assert ppo.rollout["image0"].dtype == torch.uint8
    run = train(f"{settings} steps=9000 optim.lr=3e-3 algo.epochs=4 eval.episodes=50")
    assert run.summary["return_mean"] > 0.85


@pytest.mark.parametrize(
    "shape",
    [
        "algo.num_envs=7 algo.rollout_steps=3 threads=2",
        "algo.num_envs=333 algo.rollout_steps=5 threads=1",
        "algo.num_envs=333 algo.rollout_steps=5 threads=3",
        "algo.num_envs=1 algo.rollout_steps=2 threads=4",
        "algo.num_envs=99 algo.rollout_steps=32 threads=3 policy=gru algo.sequence_steps=8",
    ],
)
def test_lanes_and_chunks_take_the_same_steps_as_the_whole_minibatch(shape):
    results = []
    for splits in ("false", "true"):
        with algorithm_of(f"{shape} algo.minibatches=1 optim=sgd compile={splits}") as ppo:
            scalars = [ppo.iterate(number)().scalars for number in range(2)][-1]
            losses = {key: value for key, value in scalars.items() if "time" not in key}
            results.append((len(ppo.learner._updates), ppo.model.weights, losses))
    (steps, weights, losses), (split_steps, split_weights, split_losses) = results
    assert (steps, split_steps) == (1, 2)
    torch.testing.assert_close(split_weights, weights, atol=1e-5, rtol=0)
    assert split_losses == pytest.approx(losses, abs=1e-4, rel=1e-3)
