import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Categorical, Normal

from rlrun.config.policy import CnnConfig, GruConfig, LinearPolicyConfig, MlpConfig
from rlrun.core.actions import ActionLayout
from rlrun.core.noise import Noise, Random
from rlrun.core.observations import ObservationLayout
from rlrun.core.ranks import Ranks
from rlrun.core.spaces import Space
from rlrun.policy import Controller, Policy
from rlrun.policy.head import ActionHead
from rlrun.policy.layers import GruCell
from rlrun.policy.normalizer import Normalizer, Tally
from rlrun.policy.weights import WeightLayout
from toy_envs import SPACES


def policy_of(kind, observations, actions, **options):
    config = kind(**{"obs_history": 0, "action_history": 0} | options)
    return Policy(config, Space.of(observations, "observation"), Space.of(actions, "action"))


@given(st.lists(st.integers(1, 6), min_size=1, max_size=5), st.sampled_from([0, 1e4]))
def test_the_normalizer_has_the_moments_of_all_that_was_counted(rounds, offset):
    torch.manual_seed(0)
    normalizer, counted = Normalizer([True, True]), []
    tally = Tally(normalizer, num_envs=3)
    for steps in rounds:
        for values in offset + torch.randn(steps, 3, 2):
            values[2] = torch.nan
            tally.add(values, torch.tensor([True, True, False]))
            counted.append(values[:2].double())
        tally.commit(Ranks())
    samples = torch.cat(counted)
    torch.testing.assert_close(normalizer.mean, samples.mean(0))
    torch.testing.assert_close(
        normalizer.variance, samples.var(0, correction=0), rtol=1e-5, atol=1e-7
    )


@pytest.mark.parametrize(("centres", "expected"), [(True, [1, 1, 7]), (False, [1.4, 1.2, 7])])
def test_constant_and_one_hot_columns_are_not_magnified(centres, expected):
    normalizer = Normalizer([True, True, False], centres)
    tally = Tally(normalizer, num_envs=2)
    tally.add(torch.tensor([[1.0, 5, 0], [7, 5, 1]]))
    tally.commit(Ranks())
    assert normalizer(torch.tensor([7.0, 6, 7])).tolist() == pytest.approx(expected)


def mixed_head():
    return ActionHead(
        ActionLayout(Space.of(Dict(a=MultiDiscrete([2, 3]), b=Box(2, 6, (1,))), "action"))
    )


def test_log_probability_and_entropy_match_torch():
    torch.manual_seed(0)
    outputs, log_std = torch.randn(5, 7), torch.tensor([-0.4])
    choice = torch.stack([torch.randn(5), torch.randint(2, (5,)), torch.randint(3, (5,))], 1)
    parts = [
        Normal(outputs[:, 0], log_std.exp()),
        Categorical(logits=outputs[:, 1:3]),
        Categorical(logits=outputs[:, 4:]),
    ]
    log_prob, entropy = mixed_head().score(outputs, {"log_std": log_std}, choice)
    torch.testing.assert_close(
        log_prob, sum(map(lambda part, x: part.log_prob(x), parts, choice.T))
    )
    torch.testing.assert_close(entropy, sum(part.entropy() for part in parts))


def test_samples_follow_the_distribution():
    torch.manual_seed(0)
    outputs = torch.tensor([0.5, 0, 0, 9, *np.log([0.2, 0.3, 0.5])]).float().expand(20000, 7)
    random = Random(Noise(20000, 1, torch.device("cpu")).draw(0), "action")
    choice = mixed_head().sample(outputs, {"log_std": torch.tensor([-1.0])}, random)
    assert (choice[:, 0].mean(), choice[:, 0].std()) == pytest.approx((0.5, np.exp(-1)), abs=0.01)
    frequencies = [(column.long().bincount() / 20000).tolist() for column in choice.T[1:]]
    assert frequencies == [
        pytest.approx([0.5, 0.5], abs=0.01),
        pytest.approx([0.2, 0.3, 0.5], abs=0.01),
    ]


@given(
    st.sampled_from(["box", "matrix64", "pinned", "half_open", "integers", "nested"]),
    st.floats(-1e6, 1e6),
)
def test_any_output_gives_a_member_of_the_action_space(name, output):
    action_layout = ActionLayout(Space.of(SPACES[name], "action"))
    head = ActionHead(action_layout)
    parts = action_layout.decode(head.action(head.mode(torch.full((1, head.outputs), output))))
    assert action_layout.space.row_as_sample([part.numpy() for part in parts], 0) in SPACES[name]


@pytest.mark.parametrize("name", [name for name in SPACES if name != "text"])
def test_frames_decode_to_the_observations_that_they_encode(name):
    obs_layout = ObservationLayout(Space.of(SPACES[name], "observation"))
    pairs = zip(obs_layout.space.leaves, obs_layout.space.split(SPACES[name].sample()), strict=True)
    parts = [torch.from_numpy(np.asarray(part, leaf.wire_dtype)[None]) for leaf, part in pairs]
    torch.testing.assert_close(obs_layout.decode(obs_layout.encode(parts)), parts)


def test_the_gru_is_torchs():
    ours, theirs = GruCell("gru", 3, 4), torch.nn.GRUCell(3, 4)
    names = {
        "input.weight": "weight_ih",
        "input.bias": "bias_ih",
        "hidden.weight": "weight_hh",
        "hidden.bias": "bias_hh",
    }
    weights = {f"gru.{name}": getattr(theirs, other) for name, other in names.items()}
    x, hidden = torch.randn(5, 3), torch.randn(5, 4)
    torch.testing.assert_close(ours(weights, ours.project(weights, x), hidden), theirs(x, hidden))


@pytest.mark.parametrize(
    ("kind", "space"), [(MlpConfig, "box"), (GruConfig, "box"), (CnnConfig, "image")]
)
def test_a_population_acts_as_its_members_would_alone(kind, space):
    policy = policy_of(kind, SPACES[space], Box(-np.inf, np.inf, (2,)))
    layout: WeightLayout = policy.layout
    population = 0.05 * torch.randn(3, layout.size)
    obs = {
        key: (9 * torch.rand(blank.shape)).to(blank.dtype)
        for key, blank in policy.obs_layout.blank(3).items()
    }
    together, _ = policy(obs, policy.fresh_memory(obs), layout.views(population))
    for row, weights in enumerate(population):
        alone, _ = policy(obs, policy.fresh_memory(obs), layout.views(weights))
        torch.testing.assert_close(together[row], alone[row])


def test_the_controller_keeps_a_history_until_it_is_reset():
    unbounded = Box(-np.inf, np.inf, (1,))
    policy = policy_of(
        LinearPolicyConfig,
        unbounded,
        unbounded,
        obs_history=1,
        action_history=1,
        normalize_obs=False,
    )
    policy.weights.copy_(torch.tensor([1, 0.1, 0.01]))  # now, the last observation, the last action
    controller = Controller(policy)
    assert [controller([x])[0] for x in (1, 2)] == pytest.approx([1.1, 2 + 0.1 + 0.011])
    controller.reset()
    assert controller([3])[0] == pytest.approx(3.3)


def test_the_controller_keeps_offsets_and_refuses_bad_observations():
    policy = policy_of(LinearPolicyConfig, Discrete(3, start=-1), Discrete(3, start=-1))
    policy.weights.copy_(torch.eye(3).flip(0).flatten())
    assert [Controller(policy)(x) for x in (-1, 0, 1)] == [1, 0, -1]
    controller = Controller(policy_of(MlpConfig, SPACES["box"], SPACES["box"]))
    for wrong, message in (([1, 2, 3], "shape"), ([1, np.nan], "not finite")):
        with pytest.raises(ValueError, match=message):
            controller(wrong)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (10, np.inf, [10, 11, 12]),
        (-np.inf, -3, [-5, -4, -3]),
        (0, 5e6, [0, 2.5e6, 5e6]),
        (-1e10, 1e10, [-1, 0, 1]),
    ],
)
def test_outputs_around_zero_can_move_any_action(low, high, expected):
    action_layout = ActionLayout(Space.of(Box(low, high, (1,)), "action"))
    assert action_layout.scale(torch.tensor([[-1.0], [0], [1]])).flatten().tolist() == expected


@pytest.mark.parametrize(("name", "value"), [("offset", 0.7), ("image", np.full((12, 10, 3), 300))])
def test_a_value_that_its_type_would_change_is_refused(name, value):
    controller = Controller(policy_of(MlpConfig, SPACES[name], SPACES["box"]))
    assert controller(0 * value) in SPACES["box"]
    with pytest.raises(ValueError, match="its space is of the type"):
        controller(value)


def test_shrinking_scales_wide_values_down_and_leaves_narrow_ones():
    normalizer = Normalizer([True, True], magnifies=False)
    tally = Tally(normalizer, 2)
    tally.add(torch.tensor([[-4.0, 0.9], [4.0, 1.1]]))
    tally.commit(Ranks())
    assert normalizer(torch.tensor([2.0, 1.5])).tolist() == pytest.approx([0.5, 0.5])
