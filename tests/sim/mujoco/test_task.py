"""`MujocoTask`, against plain MuJoCo loops."""

import sys
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch

import robots
from harness import TINY, Driver, assert_same_run, cli, logged, shell
from rlrun.errors import RunError
from rlrun.sim import use_servos
from rlrun.sim.mujoco.parameters import fingerprint
from robots import ARM, SLED, robot


def arm_at(observation):
    model = mujoco.MjModel.from_xml_string(ARM)
    data = mujoco.MjData(model)
    data.qpos, data.qvel = observation[:9], observation[9:17]
    return model, data


def assert_observes(observation, model, data):
    mujoco.mj_forward(model, data)
    expected = np.concatenate([data.qpos, data.qvel, data.sensordata])
    np.testing.assert_allclose(observation, expected, rtol=1e-5, atol=1e-5)


def test_no_observation_is_stale_after_a_step_or_a_reset():
    with Driver(robot("Arm"), size=3) as driver:
        model, data = arm_at(first := driver.reset()["vector"][1])
        assert_observes(first, model, data)
        ends = 0
        for action in torch.rand(14, 2, generator=torch.Generator().manual_seed(0)):
            step = driver.step(action)
            data.ctrl = action.numpy()
            mujoco.mj_step(model, data, 4)
            assert_observes(step.final_obs["vector"][1], model, data)
            reward = data.sensordata[2] - np.square(data.ctrl).sum()
            assert step.reward[1].item() == pytest.approx(reward, abs=1e-5)
            if step.truncated[1]:
                ends, (model, data) = ends + 1, arm_at(step.obs["vector"][1])
            assert_observes(step.obs["vector"][1], model, data)
    assert ends == 2 and driver.env.spec.dt == 0.02


def test_fields_contacts_and_placements_are_found_by_name():
    with Driver(robot("Seeing"), size=2) as driver:
        first = driver.reset()["vector"][0]
        model = mujoco.MjModel.from_xml_string(ARM)
        data = mujoco.MjData(model)
        data.qpos, data.ctrl = model.key("bent").qpos, 0.5
        for _ in range(30):
            previous, seen = data.joint("elbow").qpos.copy(), driver.step(0.5).obs["vector"][0]
            mujoco.mj_step(model, data, 4)
    for compute in (mujoco.mj_forward, mujoco.mj_rnePostConstraint, mujoco.mj_subtreeVel):
        compute(model, data)
    expected = [
        previous,
        data.site("tip").xpos,
        data.body("puck").cfrc_ext,
        data.body("upper_link").subtree_linvel,
        first[13:16],
        [0, 0, 2 * 9.81, 1, 0],
    ]
    np.testing.assert_allclose(seen, np.concatenate(expected), atol=2e-3)
    assert first[0] == pytest.approx(0.6) and (first[13:16] > 1).all()


@pytest.mark.parametrize("task", ["Sled", "SwitchedSled"])
@pytest.mark.parametrize("milliseconds", [5, 15, 20, 25, 50])
def test_a_late_action_arrives_at_its_substep(task, milliseconds):
    model = mujoco.MjModel.from_xml_string(SLED)
    data, actions = mujoco.MjData(model), [1, 0, 1, 1, 0, 0]
    commands = [0] * (milliseconds // 5) + [each for each in actions for _ in range(4)]
    with Driver(robot(task, f"latency.action.lag={milliseconds}ms"), size=2) as driver:
        driver.reset()
        for number, action in enumerate(actions):
            for data.ctrl in commands[4 * number :][:4]:
                mujoco.mj_step(model, data)
            seen = driver.step(action).obs["vector"][0]
            np.testing.assert_allclose(seen, [*data.qpos, *data.qvel], rtol=1e-5)


@pytest.mark.parametrize(
    ("overrides", "substep_forces"),
    [
        ("latency.action.lag=7ms", [0, 0.6, 1, 1]),
        ("latency.action.lag=5ms env.substep_lag=false", [0.75] * 4),
    ],
)
def test_only_what_no_substep_resolves_is_blended(overrides, substep_forces):
    with Driver(robot("Sled", overrides), size=1) as driver:
        driver.reset()
        position = driver.step(1).obs["vector"][0, 0]
    speeds = 0.005 * 3 / 2 * np.cumsum(substep_forces)
    assert position == pytest.approx(0.005 * speeds.sum(), rel=1e-5)


def test_servos_keep_a_motors_limit_and_pull_as_pd_control_does():
    spec = mujoco.MjSpec.from_string(SLED)
    use_servos(spec, kp=40, kv=4)
    data = mujoco.MjData(model := spec.compile())
    for target, force in ((0.15, 40 * 0.05 - 4 * 0.2), (5, 3), (-5, -3)):
        data.qpos[0], data.qvel[0], data.ctrl = 0.1, 0.2, target
        mujoco.mj_forward(model, data)
        assert data.qfrc_actuator[0] == pytest.approx(force)


@pytest.mark.parametrize("task", ["Exploding", "Racing", "Undefined"])
@pytest.mark.parametrize("lag", [0, "5ms"])
def test_a_blow_up_ends_only_its_own_episode_and_is_counted(task, lag, capfd):
    with Driver(robot(task, f"latency.action.lag={lag}"), size=3) as driver:
        driver.reset()
        steps = [driver.step(1) for _ in range(7)]
        tags, (totals, counts) = driver.env.take_reports()
    ends = [[False] * 3] * 2 + [[True, False, False]]
    assert [step.terminated.tolist() for step in steps] == [*ends, *ends, ends[0]]
    assert steps[2].reward.tolist() == [0, 1, 1]
    assert steps[2].final_obs["vector"][0].equal(steps[1].obs["vector"][0])
    assert not steps[2].obs["vector"][0].any() and steps[3].obs["vector"][0].equal(
        steps[0].obs["vector"][1]
    )
    row = tags.index("info/blow_up")
    assert totals[row].tolist() == counts[row].tolist() == [2, 0, 0]
    assert "WARNING" not in "".join(capfd.readouterr())


def test_every_command_names_a_blow_up():
    trained = cli(f"train {TINY['ppo']} {robot('Exploding')} hydra.run.dir=run")
    assert trained.status == 0 and "A simulation blew up" in trained.out + trained.err
    scored = cli("eval run --json")
    assert scored.json()["metrics"]["info/blow_up"] == 0.25
    assert "1 of the 4 simulations blew up" in scored.err
    assert "blew up" in cli(f"check {robot('Exploding')} --json").json()["warnings"][0]


def test_a_contact_overflow_names_its_cause():
    with (
        pytest.raises(RunError, match=r"overflowed.*<size memory"),
        Driver(robot("Crowded"), 2) as x,
    ):
        x.reset()
        x.step()


FROM_FILE = "make_model = MujocoTask.make_model"
START, CONTROL = "start = lambda self, random:", "control = lambda self, state, action, random:"
STEP, MIRROR = "step = lambda self, s, a, r:", "mirror_image = lambda self, observation, action:"
FAULTS = {
    f"model = 'absent.xml'; {FROM_FILE}": "absent.xml does not exist",
    f"model = 'broken.xml'; {FROM_FILE}": "does not load: XML Error",
    FROM_FILE: "must have a `model`",
    "xml = SLED.replace('joint=\"x\"', 'joint=\"z\"')": "does not load",
    "xml = '<mujoco/>'": "has no joint",
    "make_model = lambda self: 3": "must return a mujoco.MjSpec",
    "substeps = 2.5": "substeps=2.5 must be a whole number",
    "dt = 0.05": "4 substeps of its model take 0.02 s",
    "fields = ('xmat',)": "Use a quaternion",
    "camera = 'side'": "no camera named side",
    "contacts = {'hit': 'slde'}": "no geom or body named slde. Did you mean sled?",
    "contacts = {'hit': 'sled'}": "sled can never touch anything",
    "contacts = ('sled',)": "must be a dict",
    "observe = lambda self, s: self.read(s, 'qpos', ['x', 'y'])": "one by one",
    f"{CONTROL} state.update(filtered=action) or dict(ctrl=action)": "changes the state's filtered",
    "action_space = unbounded(3)": "with the shape (1,)",
    f"{START} dict(qpos=random.uniform(shape=(3,)))": "qpos as a tensor of shape [envs, 2]",
    f"{START} dict(qpos=self.keyframe('home'))": "no keyframe named home",
    f"{START} dict(sensordata=random.uniform())": "which the simulation computes",
    f"{CONTROL} dict(torque=action)": "but it gave ['torque']",
    f"{CONTROL} dict(ctrl=action[:, 0])": "ctrl as a tensor of shape [envs, 1]",
    "observe = lambda self, s: self.read(s, 'qpos', 'z')": "no joint named z. It has: x, y.",
    "observe = lambda self, s: self.read(s, 'xpos', 'sled')": 'add "xpos" to its `fields`',
    f"{STEP} Sled.step(self, s | dict(qvel=0 * s['qvel']), a, r)": "changes qvel",
    f"{STEP} (s['qvel'].zero_(), Sled.step(self, s, a, r))[1]": "changes qvel",
    f"{MIRROR} (2 * observation, action)": "only swap values and flip their signs",
    f"{MIRROR} (observation.roll(1, 1), action)": "must undo itself",
}


@pytest.mark.parametrize(("member", "message"), FAULTS.items())
def test_a_fault_in_a_task_is_named(member, message, monkeypatch):
    Path("broken.xml").write_text("<mujoco><worldbody><gem/></worldbody></mujoco>")
    names = dict(vars(robots))
    exec(f"class Faulty(Sled): __module__ = 'typed'; {member}", names)
    monkeypatch.setattr(robots, "Faulty", names["Faulty"], raising=False)
    result = cli(f"train {TINY['ppo']} {robot('Faulty')}")
    assert result.status == 2 and message in result.err, result.err
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env=pole env.physics=warp", "no effect without a MujocoTask"),
        ("env=hopper env.dt=0.1", "model gives it"),
        ("env=humanoid env.physics=warp", "cannot simulate this model: mjSOL_PGS"),
        (
            robot("TunedSled", "+randomize.stiffness=0.9..1.1"),
            "computes its model from it only once",
        ),
        (robot("TunedSled", "+env.draw.stiffness=30..50"), "computes its model from it only once"),
    ],
)
def test_a_setting_that_would_not_apply_is_refused(overrides, message):
    result = cli(f"train {TINY['ppo']} {overrides}")
    assert result.status == 2 and message in result.err, result.err


BESIDE_ITS_MODEL = """
from rlrun.sim import MujocoTask
from robots import Sled

class Named(Sled):
    model, make_model = "sled.xml", MujocoTask.make_model

class Chosen(Named):
    def __init__(self, model="sled"):
        self.model = f"{model}.xml"
"""


@pytest.mark.parametrize(
    ("given", "mass"),
    [("Named", 2), ("Named +env.kwargs.model=sled.xml", 7), ("Chosen +env.kwargs.model=sled", 2)],
)
def test_only_a_path_that_is_given_follows_the_current_folder(given, mass, monkeypatch):
    Path("lib").mkdir()
    Path("lib/beside.py").write_text(BESIDE_ITS_MODEL)
    Path("lib/sled.xml").write_text(SLED)
    Path("sled.xml").write_text(SLED.replace('mass="2"', 'mass="7"'))
    monkeypatch.syspath_prepend("lib")
    monkeypatch.delitem(sys.modules, "beside", raising=False)
    with Driver(f"env=task env.target=beside:{given}", size=1) as driver:
        assert driver.env._task.mj_model.body_mass[1] == mass


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ('name="x"', 'name="x" actuatorfrcrange="-1 1"', True),
        ('name="sled"', 'name="sled" gravcomp="1"', True),
        ("<option", '<option wind="1 0 0"', True),
        ("<geom", '<geom rgba="1 0 0 1"', False),
        ("<option", '<size memory="1M"/><option', False),
    ],
)
def test_a_models_fingerprint_changes_with_its_physics_alone(old, new, matters):
    before, after = map(mujoco.MjModel.from_xml_string, (SLED, SLED.replace(old, new)))
    assert (fingerprint(before) != fingerprint(after)) == matters


def test_a_contact_goes_to_a_body_whose_namesake_is_only_for_show(monkeypatch):
    shell = '<geom name="puck" size="0.06" mass="0" contype="0" conaffinity="0"/>'
    monkeypatch.setattr(
        robots, "ARM", ARM.replace('<geom name="ball"', f'{shell}<geom name="ball"')
    )
    with Driver(robot("Seeing"), size=1) as driver:
        driver.reset()
        assert [driver.step() for _ in range(5)][-1].obs["vector"][0, -2] == 1


def test_a_tasks_own_parameter_reaches_its_control():
    def position(overrides, action):
        with Driver(robot("TunedSled", overrides), size=1) as driver:
            driver.reset()
            return driver.step(action).obs["vector"][0, 0]

    assert position("+randomize.power=2", 0.01) == pytest.approx(position("", 0.02))


def test_finished_episodes_get_no_more_physics():
    driver, lengths = Driver("env=hopper", size=6, autoreset=False), torch.zeros(6)
    driver.reset()
    alive = torch.ones(6, dtype=torch.bool)
    for action in torch.rand(300, 6, 3, generator=torch.Generator().manual_seed(0)) * 2 - 1:
        lengths += alive
        alive &= ~driver.step(action).done
    assert not alive.any() and len(lengths.unique()) > 1
    np.testing.assert_allclose(driver.env.physics._sims.time, 0.008 * lengths, rtol=1e-5)


def test_results_do_not_depend_on_the_number_of_threads(train):
    assert_same_run(*(train(f"env=quadruped env.workers={threads}") for threads in (1, 2)))


@pytest.mark.parametrize("algorithm", ["", "policy=gru", "algo=ars"])
def test_it_trains_scores_and_exports_under_latency(algorithm, train):
    run = train(robot("EvenSled", f"{algorithm} latency.action.lag=0..30ms +randomize.push=1"))
    assert bool(logged(run, "loss/symmetry")) == (algorithm != "algo=ars")
    assert cli(f"eval {run} --json").json()["return_mean"] == run.summary["return_mean"]
    if not algorithm:
        assert cli(f"export {run}").status == 0


@pytest.mark.slow
@pytest.mark.parametrize("task", [robot("Exploding"), "env=quadruped", "algo=ars env=ant"])
def test_compiled_phases_match_eager_ones(task, train):
    eager, compiled = (train(f"{task} steps=1 compile={x}") for x in ("false", "true"))
    assert compiled.config.backend == "native"
    assert compiled.summary["return_mean"] == pytest.approx(eager.summary["return_mean"], rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("env", ["env=half_cheetah", "env=gym env.id=HalfCheetah-v5 env.workers=1"])
def test_only_real_warnings_are_shown_and_none_leaves_a_log_file(env):
    result = shell(f"train {TINY['ppo']} {env} +randomize.motor_strength=1e15 eval.episodes=1")
    said = result.out + result.err
    assert ("simulation is unstable" if "gym" in env else "simulation blew up") in said
    assert "deprecated" not in said and not list(Path().rglob("MUJOCO_LOG.TXT"))
