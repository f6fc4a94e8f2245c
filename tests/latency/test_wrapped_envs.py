import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from harness import Driver, gym, task
from rlrun.latency import DelayAction, DelayObservation

CLOCK = f"{task('Clock')} +env.kwargs.max_steps=99 +env.kwargs.dt=0.02"
SENSORS = f"{task('Sensors')} +env.kwargs.max_steps=99 +env.kwargs.dt=0.02"


def obs_layout(overrides, steps, size=1, action_layout=None):
    """The vectors that the policy gets, as [steps + 1, envs, columns]."""
    with Driver(overrides, size) as driver:
        seen = [driver.reset()] + [
            driver.step(action_layout[t] if action_layout else 0).obs for t in range(steps)
        ]
    return torch.stack([obs["vector"] for obs in seen])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("latency.obs.lag=2", [0, 0, 0, 1, 2, 3, 4]),
        ("latency.obs.lag=60ms", [0, 0, 0, 0, 1, 2, 3]),
        ("latency.obs.lag=25ms", [0, 0, 0.75, 1.75, 2.75, 3.75, 4.75]),
        ("latency.obs.sample_period=3", [0, 0, 0, 3, 3, 3, 6]),
        ("latency.obs.sample_period=30ms", [0, 0, 2, 3, 3, 5, 6]),
        ("latency.obs.sample_period=2 latency.obs.lag=1", [0, 0, 0, 2, 2, 4, 4]),
    ],
)
@pytest.mark.parametrize("env", [CLOCK, f"{gym('Counter')} env.dt=0.02"])
def test_what_the_policy_sees_of_a_clock(env, settings, expected):
    assert obs_layout(f"{env} {settings}", 6)[:, 0, 0].tolist() == pytest.approx(expected)


def test_a_reset_refills_only_its_own_history():
    driver = Driver(f"{task('RaggedClock')} +env.kwargs.max_steps=null latency.obs.lag=2", size=2)
    driver.reset()
    steps = [driver.step() for _ in range(6)]
    assert [step.obs["vector"][:, 0].tolist() for step in steps] == [
        [0, 100], [0, 100], [0, 101], [0, 102], [0, 103], [0, 104],
    ]  # fmt: skip
    ended = steps[2].final_obs
    assert (ended["vector"][0].item(), ended["critic"][0].item()) == (1, 3)


def lags_of(settings, steps=12, size=3000):
    seen = obs_layout(f"{CLOCK} {settings}", steps, size)[..., 0]
    return (torch.arange(steps + 1)[:, None] - seen)[6:]


def test_a_range_of_steps_is_whole_inclusive_and_held():
    lags = lags_of("latency.obs.lag=1..4")
    assert (lags == lags[0]).all()
    assert (lags[0].long().bincount() / 3000).tolist() == pytest.approx([0, *[0.25] * 4], abs=0.03)


def test_a_range_of_time_is_continuous():
    lags = lags_of("latency.obs.lag=20..60ms")[0]
    quartiles = lags.quantile(torch.linspace(0, 1, 5)).tolist()
    assert quartiles == pytest.approx([1, 1.5, 2, 2.5, 3], abs=0.06)


def test_each_episode_draws_its_lag_anew():
    seen = obs_layout(f"{task('Clock')} latency.obs.lag=0..3", 9, size=2000)[..., 0]
    assert (seen[4] != seen[9]).float().mean() == pytest.approx(0.75, abs=0.04)


def test_jitter_periods_and_shared_lags():
    jitter = "latency.obs.lag=0..4 latency.obs.hold_prob=0"
    assert (lags_of(jitter).diff(dim=0) != 0).float().mean() == pytest.approx(0.8, abs=0.02)
    periodic = lags_of(f"{jitter} latency.obs.update_period=3 latency.obs.per_env_phase=false")
    assert periodic.diff(dim=0).any(1).tolist() == [False, False, True] * 2
    shared = lags_of(f"{jitter} latency.obs.per_env=false", size=5)
    assert (shared == shared[:, :1]).all() and len(shared.unique()) > 1


def test_a_dropped_frame_repeats_the_last():
    seen = obs_layout(f"{CLOCK} latency.obs.drop_prob=0.3", 10, size=1000)[..., 0]
    is_held = seen.diff(dim=0) == 0
    assert is_held.float().mean() == pytest.approx(0.3, abs=0.02)
    assert (is_held | (seen[1:] == torch.arange(1, 11)[:, None])).all()


def test_noise_reaches_the_policy_but_not_the_critic():
    driver = Driver(f"{CLOCK} latency.obs.noise=0.5", size=4000)
    for t, obs in enumerate([driver.reset(), driver.step().obs]):
        assert (obs["vector"] - t).std() == pytest.approx(0.5, rel=0.05)
        assert (obs["critic"] == t).all()


def test_latency_leaves_the_start_states_as_they_were():
    assert obs_layout("", 0, size=9).equal(obs_layout("latency.obs.lag=0..3", 0, size=9))


def test_sensors_by_index_keep_their_places():
    sensors = (
        "+latency.sensors.a.index=1..2 +latency.sensors.a.lag=3 "
        "+latency.sensors.b.index=4 +latency.sensors.b.lag=0"
    )
    seen = obs_layout(f"{CLOCK} +env.kwargs.width=5 latency.obs.lag=1 {sensors}", 5)
    assert seen[-1, 0].tolist() == [4, 2, 2, 4, 5]


def test_sensors_by_key_where_only_real_values_interpolate():
    driver = Driver(f"{SENSORS} latency.obs.lag=30ms +latency.sensors.camera.lag=50ms", size=1)
    driver.reset()
    obs = [driver.step() for _ in range(6)][-1].obs
    imu, mode = obs["vector"][0].split([2, 50])
    assert (imu.tolist(), mode.nonzero().tolist()) == ([4.5, -4.5], [[4]])
    assert obs["image0"].unique().tolist() == [3]
    assert obs["critic"].item() == 7 * 6


@pytest.mark.parametrize(
    ("settings", "arrivals"),
    [
        ("latency.action.lag=2", [0, 0, 4, 5]),
        ("latency.action.lag=5ms", [3, 4.75, 5.75, 6.75]),
        ("latency.action.lag=1 +env.kwargs.low=2", [2, 4, 5, 6]),
        ("latency.action.lag=1 latency.action.initial=-3", [-3, 4, 5, 6]),
        ("latency.action.lag=5ms +env.kwargs.discrete=true", [-1, 3, 4, 5]),
        ("latency.action.lag=1 +env.kwargs.discrete=true latency.action.initial=2", [2, 3, 4, 5]),
        ("latency.action.lag=1 +env.kwargs.max_steps=2", [0, 4, 0, 6]),
        ("latency.action.sample_period=2", [4, 4, 6, 6]),
    ],
)
def test_what_the_actuator_gets(settings, arrivals):
    driver = Driver(f"{task('Echo')} {settings}", size=1)
    driver.reset()
    assert [driver.step(action).reward.item() for action in (4, 5, 6, 7)] == arrivals


def test_the_gymnasium_observation_wrapper():
    env = DelayObservation(gymnasium.make("toy_envs:Counter-v0"), 2)
    for _ in range(2):
        seen = [env.reset(seed=0)[0]] + [env.step(np.float32([0]))[0] for _ in range(4)]
        assert [observation[0] for observation in seen] == [0, 0, 0, 1, 2]


def test_the_gymnasium_action_wrapper():
    env = DelayAction(gymnasium.make("toy_envs:Spaces-v0"), 2)
    env.reset(seed=0)
    assert [env.step(np.float32([x, x]))[1] for x in (3, 4, 5, 5)] == [2, 2, 3, 4]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_gymnasium_wrappers_pass_its_checker_on_nested_spaces():
    env = gymnasium.make("toy_envs:Spaces-v0", observations="nested", actions="nested")
    wrapped = DelayAction(DelayObservation(env, 0, 3, hold_prob=0), 1, 2)
    check_env(wrapped, skip_render_check=True)
    assert wrapped.reset(seed=0)[0] in wrapped.observation_space


@pytest.mark.parametrize(
    ("settings", "history"),
    [
        ("", (0, 0)),
        ("latency.obs.lag=250ms latency.action.lag=1", (0, 4)),
        ("latency.obs.lag=0..4", (2, 6)),
        ("latency.obs.lag=3 policy.action_history=1", (0, 1)),
    ],
)
def test_the_history_defaults_to_what_the_lag_needs(train, settings, history):
    policy = train(f"steps=1 {settings}").config.policy
    assert (policy.obs_history, policy.action_history) == history


def test_a_nested_sensor_can_be_typed_and_inherited_noise_skips_discrete_ones():
    nested = f"{gym('Spaces')} +env.kwargs.observations=nested +env.kwargs.actions=scalar"
    with Driver(f"{nested} latency.obs.noise=0.1 +latency.sensors.arm__1.lag=9", 20) as driver:
        first, after = driver.reset()["vector"], driver.step().final_obs
    choice = slice(2, 6)
    assert after["vector"][:, choice].equal(first[:, choice].round())
    assert not after["vector"][:, choice].equal(after["critic"][:, choice])
