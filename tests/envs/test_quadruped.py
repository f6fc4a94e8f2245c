"""The quadruped task, on its own model and on others as they are published."""

import re
import subprocess
import sys
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch

import rlrun
from harness import ROOT, TINY, Driver, cli, tiny_config
from rlrun.envs.quadruped import Quadruped
from rlrun.envs.quadruped.anatomy import LEGS

OWN = ROOT / "envs/quadruped/robot.xml"
CALM = "env=quadruped randomize=null latency.sensors=null latency.obs.lag=0 latency.action.lag=0"


def saved(xml):
    Path("other.xml").write_text(xml)
    return "+env.kwargs.model=other.xml"


def with_legs_reordered(xml):
    legs = re.findall(r'      <body name=".._hip".*?\n      </body>\n', xml, re.DOTALL)
    assert len(legs) == 4
    return xml.replace("\n".join(legs), "".join(legs[leg] for leg in (3, 0, 2, 1)))


def with_actuators_reversed(xml):
    lines = re.findall(r"    <position name.*\n", xml)
    return xml.replace("".join(lines), "".join(reversed(lines)))


def with_motors(xml):
    """Geared, and limited by the range of their commands."""

    def motor(match):
        limit = 17.5 if "calf" in match[1] else 12
        return f'<motor joint="{match[1]}" gear="2" ctrlrange="-{limit} {limit}"/>'

    xml = re.sub(r'<position name="(\w+)".*/>', motor, xml)
    return re.sub(r"<position .*/>", "", xml)


def with_floor(xml):
    floor = '<geom type="plane" size="0 0 1" contype="2" conaffinity="2" pos="0 0 -0.5"/>'
    return xml.replace("<worldbody>", f"<worldbody>{floor}")


def on_a_slab(xml):
    slab = '<geom type="box" size="1 1 0.1" pos="0 0 0.05" conaffinity="1"/>'
    wall = '<geom type="box" size="0.1 9 1" pos="9 0 0" conaffinity="1"/>'
    return xml.replace("<worldbody>", f"<worldbody>{slab}{wall}")


def on_a_slab_in_a_turned_frame(xml):
    slab = '<geom name="slab" type="box" size="1 0.1 1" pos="0 0.05 0"/>'
    pairs = "".join(
        f'<pair geom1="slab" geom2="{leg}_foot" friction="0.8 0.8" solref="0.01"/>' for leg in LEGS
    )
    xml = xml.replace("<worldbody>", f'<worldbody><frame quat="1 1 0 0">{slab}</frame>')
    return xml.replace("<actuator>", f"<contact>{pairs}</contact><actuator>")


def without_names(xml):
    return re.sub(r'<(body|geom|position|freejoint|key) name="\w+"', r"<\1", xml)


def with_a_keyframe_in_the_air(xml):
    lying = '<key name="stand_down" qpos="0 0 0.1 1 0 0 0' + "  0 1.5 -2.7" * 4 + '"/>'
    turned = xml.replace("0 0 0.315 1 0 0 0", "3 1 0.9 0.6 0 0 0.8")
    return turned.replace("<keyframe>", f"<keyframe>{lying}")


def observations(overrides, actions):
    with Driver(f"{CALM} {overrides}", size=2) as driver:
        seen = [driver.reset(), *(driver.step(action).obs for action in actions)]
    return torch.stack([torch.cat([each["vector"], each["critic"]], 1) for each in seen])


@pytest.mark.parametrize(
    "change",
    [
        with_legs_reordered,
        with_actuators_reversed,
        with_motors,
        with_floor,
        on_a_slab,
        on_a_slab_in_a_turned_frame,
        without_names,
        with_a_keyframe_in_the_air,
    ],
)
def test_the_same_robot_written_in_another_way_is_the_same_task(change):
    actions = 0.3 * torch.randn(20, 12, generator=torch.Generator().manual_seed(0))
    other = f"{saved(change(OWN.read_text()))} +env.kwargs.kp=35"
    assert Path("other.xml").read_text() != OWN.read_text()
    torch.testing.assert_close(
        observations(other, actions), observations("", actions), rtol=1e-3, atol=2e-3
    )


@pytest.mark.parametrize("scale", [0.5, 1, 2])
def test_a_robot_with_motors_gets_servos_that_let_it_stand(scale):
    spec = mujoco.MjSpec.from_string(with_motors(OWN.read_text()))
    for part in (*spec.bodies, *spec.geoms):
        part.pos *= scale
    for geom in spec.geoms:
        geom.size, geom.fromto, geom.mass = (
            geom.size * scale,
            geom.fromto * scale,
            geom.mass * scale**3,
        )
    for joint in spec.joints:
        joint.armature, joint.damping = joint.armature * scale**4, joint.damping * scale**4
    for motor in spec.actuators:
        motor.ctrlrange *= scale**4
    with Driver(f"{CALM} {saved(spec.to_xml())}", size=4) as driver:
        driver.reset()
        assert not any(driver.step().terminated.any() for _ in range(100))
        task, state = driver.env._task, driver.env.state.tensors
        assert task.sag(state).abs().max() < 0.15 and task.foot_heights(state).abs().max() < 0.03


@pytest.mark.parametrize("right_hips_turn_the_other_way", [False, True])
def test_the_mirror_image_of_a_motion_is_a_motion(right_hips_turn_the_other_way):
    xml = OWN.read_text()
    if right_hips_turn_the_other_way:
        xml = re.sub(r'(<joint name=".R_hip")', r'\1 axis="-1 0 0"', xml)
    Path("other.xml").write_text(xml)
    task = Quadruped(model="other.xml")

    def after(actions):
        data = mujoco.MjData(task.mj_model)
        data.qpos = task.stance
        for action in actions:
            data.ctrl = task.control({}, action[None], None)["ctrl"][0]
            mujoco.mj_step(task.mj_model, data, 4)
        state = {name: torch.tensor(getattr(data, name))[None].float() for name in ("qpos", "qvel")}
        return task.observe(state | {"phase": torch.zeros(1), "command": torch.eye(1, 3)})

    actions = 0.2 * torch.randn(10, 12, generator=torch.Generator().manual_seed(0))
    image, mirrored_actions = task.mirror_image(seen := after(actions), actions)
    mirrored = after(mirrored_actions) | {"clock": -seen["clock"]}
    torch.testing.assert_close(image, mirrored, rtol=1e-3, atol=1e-3)
    assert not image["gyro"].allclose(seen["gyro"], atol=0.01)


def test_a_lopsided_robot_has_no_mirror_image():
    lopsided = saved(OWN.read_text().replace('pos="0.19 0.05 0"', 'pos="0.12 0.05 0"'))
    with Driver(f"env=quadruped {lopsided}", size=1) as driver:
        assert driver.env.spec.mirror is None


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("<key .*/>", "", "has no keyframe"),
        ("0.315 1 0 0 0", "0.315 1 1 0 0", "is tilted in its keyframe"),
        ('<position name="RR_calf".*/>', "", "has 11 actuators, on 11 hinges"),
        ('joint="RR_calf" class', 'joint="RL_calf" class', "has 12 actuators, on 11 hinges"),
        ("<freejoint.*/>|<key .*/>", "", "has 0 free joints"),
        ('<key name="home"(.*)', r'<key name="a"\1<key name="b"\1', "standing=NAME. It has: a, b"),
        ("<worldbody>", '<worldbody><geom name="hill" size="0.2" contype="1"/>', "stands on hill"),
        ('contype="1"', "", "has no geom that collides on FL_calf"),
        ('pos="0.19 0.05 0"', 'pos="-0.3 0.05 0"', "does not have a leg at each corner"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_its_reason(pattern, replacement, message):
    model = saved(re.sub(pattern, replacement, OWN.read_text()))
    result = cli(f"train {TINY['ppo']} env=quadruped {model}")
    assert result.status == 2 and message in result.err, result.err


@pytest.mark.parametrize("setting", ["kp=0", "kv=-1", "gait_frequency=fast"])
def test_a_setting_that_is_no_positive_number_is_refused(setting):
    result = cli(f"train {TINY['ppo']} env=quadruped +env.kwargs.{setting}")
    assert result.status == 2 and "must be a positive number" in result.err


def test_its_commands_can_grow_over_a_run(train):
    run = train("env=quadruped +env.ramp.forward_speed=0.2..1 +env.draw.gait_frequency=2.0..3.0")
    assert run.summary["status"] == "finished"


def test_a_run_keeps_to_its_own_model_file(train, monkeypatch):
    """Even one with the default's name, from another folder, and after it has moved."""
    heavier = OWN.read_text().replace('mass="5.2"', 'mass="8"')
    given, own = "env=quadruped +env.kwargs.model=robot.xml steps=1", Path("robot.xml").absolute()
    assert "robot.xml does not exist" in cli(f"train {TINY['ppo']} {given}").err
    own.write_text(heavier)
    run = train(given)
    assert run.summary["return_mean"] != train("env=quadruped steps=1").summary["return_mean"]

    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    Path("robot.xml").write_text(OWN.read_text())
    assert cli(f"eval {run} --json").json()["return_mean"] == run.summary["return_mean"]
    assert "cannot change" in cli(f"resume {run} steps=128 +env.kwargs.model=robot.xml").err
    own.rename("moved.xml")
    assert "+env.kwargs.model=FILE" in cli(f"resume {run} steps=128").err
    moved = cli(f"resume {run} steps=128 +env.kwargs.model=moved.xml")
    assert moved.status == 0 and "bit for bit" not in moved.out + moved.err
    Path("moved.xml").write_text(OWN.read_text())
    assert "the model has changed" in "".join(cli(f"resume {run} steps=192")[1:])


def test_the_speed_error_is_the_distance_from_the_command_in_the_trunks_frame():
    task = Quadruped()
    qpos, qvel = task.stance[None].clone(), torch.zeros(1, 18)
    qpos[0, 3:7], qvel[0, :3] = torch.tensor([0.5**0.5, 0, 0, 0.5**0.5]), torch.tensor([0, 1, 9])
    state = {"qpos": qpos, "qvel": qvel, "phase": torch.zeros(1)}
    metrics = task.metrics(state | {"command": torch.tensor([[0.7, 0.4, 0.2]])})
    np.testing.assert_allclose(
        [metrics["speed_error"], metrics["turn_error"]], [[0.5], [0.2]], 1e-5
    )


def test_it_trains_under_lag_noise_pushes_and_randomization_by_default():
    config = tiny_config("env=quadruped")
    assert config.latency.obs.lag == config.latency.action.lag == "0..20ms"
    assert config.latency.sensors["gyro"].noise and "push" in config.conditions.randomize


@pytest.mark.slow
def test_its_export_walks_in_plain_mujoco():
    run = rlrun.train("env=quadruped steps=2e6 eval.every=0")
    assert cli(f"export {run}").status == 0
    command = [sys.executable, ROOT / "docs/examples/walk.py", run.path / "policy.onnx", OWN]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(re.search(r"speed error of (\S+)", said)[1]) < 0.25  # standing still gives 0.44
