import json

import torch
from hypothesis import given
from hypothesis import strategies as st

from harness import ROOT
from rlrun.algos.ppo import gae
from rlrun.algos.ppo.advantages import normalized
from rlrun.core.ranks import Ranks


def column(*values):
    return torch.tensor(values)[:, None]


def test_matches_the_reference_case():
    case = json.loads((ROOT / "tests/data/gae_case.json").read_text())
    rewards, values = torch.tensor(case["rewards"]), torch.tensor(case["values"])
    next_values = torch.cat([values[1:], torch.tensor([case["last_values"]])])
    terminated = torch.tensor(case["terminated"]).bool()
    advantages = gae(rewards, values, next_values, terminated, terminated & False, 0.99, 0.97)
    close = {"atol": 1e-4, "rtol": 0}
    torch.testing.assert_close(advantages + values, torch.tensor(case["returns"]), **close)
    expected = torch.tensor(case["normalized_advantages"])
    torch.testing.assert_close(normalized(advantages, Ranks()), expected, **close)


@given(st.integers(1, 70), st.floats(0, 1), st.floats(0, 1), st.integers(0, 99))
def test_equals_the_recursion(steps, gamma, gae_lambda, seed):
    generator = torch.Generator().manual_seed(seed)
    rewards, values, next_values = torch.randn(3, steps, 3, generator=generator).double()
    terminated, truncated = torch.rand(2, steps, 3, generator=generator) < 0.1
    expected, later = torch.zeros_like(rewards), 0
    for t in reversed(range(steps)):
        delta = rewards[t] + gamma * next_values[t] * ~terminated[t] - values[t]
        later = expected[t] = (
            delta + gamma * gae_lambda * (~(terminated[t] | truncated[t]) * later).double()
        )
    result = gae(rewards, values, next_values, terminated, truncated, gamma, gae_lambda)
    torch.testing.assert_close(result, expected)


def test_a_time_out_bootstraps_unless_it_also_terminated():
    reward, value, final_value, yes = column(1.0), column(2.0), column(3.0), column(True)
    assert gae(reward, value, final_value, ~yes, yes, 0.5, 0.9) + value == 1 + 0.5 * 3
    assert gae(reward, value, final_value, yes, yes, 0.5, 0.9) + value == 1


def test_the_next_episode_does_not_leak_into_a_truncated_one():
    zeros, truncated = torch.zeros(4, 1), column(False, True, False, False)
    advantages = gae(
        column(0.0, 0, 1000, 0), zeros, zeros, truncated & False, truncated, 0.99, 0.95
    )
    assert advantages.flatten().tolist() == [0, 0, 1000, 0]
