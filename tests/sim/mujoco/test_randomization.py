import mujoco
import numpy as np
import pytest
import torch

import rlrun
from harness import TINY, Driver, cli, tiny_config
from robots import ARM, robot

NOMINAL = mujoco.MjModel.from_xml_string(ARM)


def models(overrides, size=40, steps=0):
    with Driver(robot("Arm", overrides), size) as driver:
        driver.reset()
        for _ in range(steps):
            driver.step()
        return [driver.env.physics._sims.get_model(world) for world in range(size)]


def factors(drawn, field):
    nominal = getattr(NOMINAL, field)
    values = np.stack([getattr(model, field) for model in drawn])
    return np.divide(values, nominal, out=np.ones_like(values), where=nominal != 0)


@pytest.mark.parametrize(
    ("key", "field", "entries"),
    [
        ("each.mass", "body_mass", [1, 2, 3]),
        ("link.mass", "body_mass", [1, 2]),
        ("root.mass", "body_mass", [1, 3]),
        ("puck.mass", "body_mass", [3]),
        ("each.damping", "dof_damping", [0, 1]),
        ("lower_link.armature", "dof_armature", [1]),
        ("each.friction_loss", "dof_frictionloss", [0]),
        ("ball.friction", "geom_friction", [9]),
        ("elbow.kp", "actuator_gainprm", [0]),
        ("first.kv", "actuator_biasprm", [12]),
        ("each.motor_strength", "actuator_gainprm", [0, 10]),
    ],
)
def test_each_named_part_is_drawn_by_itself_and_no_other_changes(key, field, entries):
    drawn = factors(models(f"+randomize.{key}=0.5..0.9"), field).reshape(40, -1)
    if field == "geom_friction":  # its three coefficients go together
        assert np.allclose(drawn[:, 9:12], drawn[:, 9:10])
        drawn = drawn[:, :10]
    assert np.flatnonzero((drawn != 1).any(0)).tolist() == entries
    changed = drawn[:, entries]
    assert 0.5 <= changed.min() < 0.6 and 0.8 < changed.max() <= 0.9
    assert len(np.unique(changed.round(6))) == changed.size


def test_a_whole_factor_is_one_for_all_parts_and_multiplies_those_of_parts():
    drawn = factors(models("+randomize.mass=1..2 +randomize.puck.mass=3"), "body_mass")
    np.testing.assert_allclose(drawn[:, 2:4], drawn[:, 1:2] * [1, 3], rtol=1e-6)


def test_a_pattern_can_be_given_on_the_command_line():
    drawn = factors(models("+randomize={*er_link:{mass:2}}", size=1), "body_mass")
    assert drawn[0].tolist() == [1, 2, 2, 1, 1]


def test_derived_constants_follow_and_each_episode_draws_anew():
    (first,), (same,), (second,) = (models("+randomize.each.mass=1..3", 1, n) for n in (0, 5, 6))
    assert (first.body_mass == same.body_mass).all() and first.body_mass[1] != second.body_mass[1]
    weights = second.body_invweight0.copy()
    mujoco.mj_setConst(second, mujoco.MjData(second))
    np.testing.assert_allclose(weights, second.body_invweight0)
    assert second.body_subtreemass[0] == pytest.approx(second.body_mass.sum())


@pytest.mark.parametrize(
    ("parameter", "force"),
    [("kp", 2 * 20 * 0.3 - 0.5), ("kv", 20 * 0.3 - 2 * 0.5), ("motor_strength", 2 * 5.5)],
)
def test_a_servos_factor_scales_its_own_term_and_moves_no_set_point(parameter, force):
    (model,) = models(f"+randomize.shoulder.{parameter}=2", size=1)
    data = mujoco.MjData(model)
    data.ctrl, data.qpos[0], data.qvel[0] = (0.1, 0.5), 0.2, 1
    mujoco.mj_forward(model, data)
    assert data.actuator_force == pytest.approx([10 * 0.1, force])


def test_a_centre_of_mass_moves_that_far_in_any_direction():
    drawn = models("+randomize.lower.com=0.02", size=200)
    shifts = np.stack([model.body_ipos for model in drawn]) - NOMINAL.body_ipos
    assert not np.delete(shifts, 2, axis=1).any()
    np.testing.assert_allclose(np.linalg.norm(shifts[:, 2], axis=1), 0.02, rtol=1e-5)
    assert np.abs(shifts[:, 2].mean(0)).max() < 0.003


@pytest.mark.parametrize("lag", [0, "5ms"])
def test_a_push_changes_the_speed_by_its_amount_at_its_rate(lag):
    overrides = f"+randomize.push=0.7 env.push_interval=0.2 latency.action.lag={lag}"
    with Driver(robot("Sled", overrides), size=100) as driver:
        speeds = [driver.reset(), *(driver.step().obs for _ in range(40))]
    changes = torch.stack([each["vector"][:, 2:] for each in speeds]).diff(dim=0)
    sizes = changes.norm(dim=2)
    torch.testing.assert_close(sizes, 0.7 * (sizes > 0.1).float())
    assert (sizes > 0.1).float().mean() == pytest.approx(0.1, abs=0.02)
    assert changes[sizes > 0.1].mean(0).abs().max() < 0.1


def test_a_sensors_bias_lasts_for_one_episode():
    bias = "+latency.sensors.joints.index=0..1 +latency.sensors.joints.bias=0.1"
    with Driver(robot("Arm", bias), size=300) as driver:
        seen = [driver.reset(), *(driver.step().obs for _ in range(7))]
    errors = torch.stack([each["vector"] - each["critic"] for each in seen])
    assert not errors[..., 2:].any() and errors[0, :, :2].std() == pytest.approx(0.1, rel=0.15)
    torch.testing.assert_close(errors[:6], errors[0].expand(6, -1, -1))
    torch.testing.assert_close(errors[6], errors[7])
    assert not errors[5].allclose(errors[6], atol=0.01)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (robot("Arm", "+randomize.pukc.mass=2"), "names no body of the model. Did you mean puck?"),
        (robot("Arm", "+randomize.mass.puck=2"), "A part comes first: randomize.puck.mass."),
        (robot("Arm", "+randomize.elbow.friction_loss=2"), "would change nothing"),
        (robot("Arm", "+randomize.floor.friction=0.5"), "would not set the friction"),
        (robot("Arm", "+randomize.puck.mass=0..1"), "must be a factor > 0"),
        (robot("Arm", "+randomize.push=fast"), "must be a number >= 0"),
        (robot("Sled", "+randomize.kp=2"), "is not a physical parameter"),
        (robot("TunedSled", "+randomize.sled.power=2"), "has no parts"),
        ("env=pole +randomize.rod.length=2", "only a MujocoTask has those"),
    ],
)
def test_a_key_that_would_not_do_what_it_says_is_refused(overrides, message):
    result = cli(f"train {TINY['ppo']} {overrides}")
    assert result.status == 2 and message in result.err, result.err


def test_an_envs_own_ranges_can_be_replaced_and_taken_out():
    given = "env=quadruped +randomize.friction=2 randomize.each=null +randomize.root.mass=null"
    ranges = tiny_config(given).conditions.randomize
    assert ranges["friction"] == 2 and ranges.keys() == {"friction", "com", "push"}


@pytest.mark.parametrize(
    "taken_out",
    ["", "randomize=null latency.sensors=null", "~randomize.push ~latency.sensors.gyro"],
)
def test_a_runs_config_gives_the_same_conditions_again(taken_out, train):
    run = train(f"env=quadruped steps=1 {taken_out}")
    assert ("push" in run.config.conditions.randomize) == (not taken_out)
    again = rlrun.train(f"-cd {run} -cn config +randomize.kv=2")
    assert again.config.latency == run.config.latency
    assert again.config.conditions.randomize == run.config.conditions.randomize | {"kv": 2}


def test_margin_sweeps_every_parameter_and_the_parts_that_were_drawn(train):
    run = train(robot("Arm", "+randomize.puck.mass=1..2 +randomize.each.kp=1..2"))
    (margin,) = cli(f"margin {run} --episodes 2 --max-lag 1 --json").json()["runs"]
    axes = margin["axes"]
    assert set(axes) == {
        *("obs_lag", "action_lag", "noise", "bias", "mass", "friction", "motor_strength"),
        *("damping", "armature", "friction_loss", "kp", "kv", "puck.mass", "com", "push"),
    }
    for key, neutral in (("com", 0), ("bias", 0), ("damping", 1), ("kv", 1)):
        returns = {point["value"]: point["return_mean"] for point in axes[key]["points"]}
        assert returns[neutral] == pytest.approx(margin["reference_return"], rel=1e-4)
        assert len(set(returns.values())) == len(returns)
    assert axes["push"]["unit"] == "m/s"
