"""Physical factors, against the forces and contacts that MuJoCo itself computes."""

import gymnasium
import numpy as np
import pytest

from harness import Driver, cli
from rlrun.sim.gym.physics import RandomizedPhysics, physical_parameters

mujoco = pytest.importorskip("mujoco", minversion="4.2")
mj_forward = mujoco.mj_forward  # as `from mujoco import mj_forward` would

ARM = """
<mujoco><worldbody>
  <geom type="plane" size="1 1 1"/><site name="post" pos="0 0 .6"/>
  <body name="upper" pos="0 0 .049">
    <joint name="hinge" axis="0 1 0" range="-60 60" {joint}/><site name="tip" pos=".3 0 0"/>
    <geom type="capsule" fromto="0 0 0 .3 0 0" size=".05" margin=".5"/>
    <body pos=".3 0 0"><joint name="ball" type="ball"/><geom size=".03" pos=".1 0 0"/></body>
  </body></worldbody>
  <tendon><spatial name="cable" {tendon}><site site="post"/><site site="tip"/></spatial></tendon>
  <actuator>{actuators}</actuator>{more}
</mujoco>"""


def arm(actuators='<motor joint="hinge"/>', joint="", tendon="", more=""):
    return ARM.format(actuators=actuators, joint=joint, tendon=tendon, more=more)


class Rig(gymnasium.Env):
    """Observes its first joint's acceleration under a unit command, and its first body's mass."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, xml=None):
        self.build(xml or slider())

    def build(self, xml):
        self.model = mujoco.MjModel.from_xml_string(xml)
        self.data = mujoco.MjData(self.model)

    def prepare(self):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.prepare()
        mujoco.mj_resetData(self.model, self.data)
        self.data.ctrl[:] = 1
        mj_forward(self.model, self.data)
        return self._look(), {}

    def step(self, action):
        mujoco.mj_step(self.model, self.data)
        return self._look(), self.data.qpos[0] * action[0], False, False, {}

    def _look(self):
        return np.array([self.data.qacc[0], self.model.body_mass[1]])


def slider(mass=1.0):
    return f"""<mujoco><worldbody><body><joint name="rail" type="slide" axis="1 0 0"/>
        <geom size=".1" mass="{mass}"/></body></worldbody>
        <actuator><motor joint="rail" gear="12"/></actuator></mujoco>"""


def physics_of(env, **factors):
    return RandomizedPhysics(env, {name: np.full((2, 1), x) for name, x in factors.items()}, 0)


def randomized(xml, **factors):
    env = Rig(xml)
    physics_of(env, **factors).reset(0)
    return env


def forces_along_a_path(env):
    """The actuators' forces and readings, as the joints and commands are led through a motion."""
    model, data, generator, seen = env.model, env.data, np.random.default_rng(0), []
    for _ in range(40):
        data.qpos[:] = model.qpos0
        mujoco.mj_integratePos(model, data.qpos, generator.uniform(-0.5, 0.5, model.nv), 1)
        data.qvel[:] = generator.normal(size=model.nv)
        data.ctrl[:] = generator.uniform(-0.5, 1, model.nu)
        mujoco.mj_forward(model, data)
        seen.append((data.qfrc_actuator.copy(), data.sensordata.copy()))
        data.act += 1e-3 * data.act_dot
    return map(np.array, zip(*seen, strict=True))


DC = 'dcmotor joint="hinge" resistance="2" motorconst=".4"'
ACTUATORS = {
    "motor": arm('<motor joint="hinge" gear="3" forcerange="-.2 .4"/>'),
    "position": arm('<position joint="hinge" kp="20" kv="2" gear="2" forcerange="-9 9"/>'),
    "filtered": arm('<position joint="hinge" kp="20" dampratio="1" timeconst=".01"/>'),
    "velocity": arm('<velocity joint="hinge" kv="3"/>'),
    "intvelocity": arm('<intvelocity joint="hinge" kp="5" kv="1" actrange="-1 1"/>'),
    "damper": arm('<damper joint="hinge" kv="4" ctrlrange="0 1"/>'),
    "cylinder": arm('<cylinder joint="hinge" area="2" timeconst=".01" bias="1 -2 -3"/>'),
    "muscle": arm('<muscle tendon="cable" lengthrange=".4 .8"/>'),
    "stated muscle": arm('<muscle tendon="cable" lengthrange=".4 .8" force="30"/>'),
    "adhesion": arm('<adhesion body="upper" gain="7" ctrlrange="0 1"/>'),
    "general": arm(
        '<general joint="hinge" gaintype="affine" gainprm="1 2 3" biastype="affine" '
        'biasprm="4 5 6" dyntype="filter" dynprm=".01"/>'
    ),
    "pid": arm('<pid joint="hinge" kp="9" kv="2" ki="400" imax=".002" slewmax="50"/>'),
    "orientation": arm(
        '<orientation joint="ball" kp="4" kv="1" forcerange="0 3"/><motor joint="hinge"/>'
    ),
    "dcmotor": arm(f'<{DC} cogging=".1 6 .3" saturation=".1"/>'),
    "dcmotor with states": arm(
        f'<{DC} inductance=".01" thermal="2 1e-3 0 .4 20 25" lugre="90 .1 .2 .3 .5" '
        'saturation="0 0 40"/>'
    ),
    "dcmotor servo": arm(f'<{DC} input="pos vel" controller="5 300 .3 0 0 9"/>'),
    "thruster": arm('<motor site="tip" gear="0 0 2 0 0 1"/>'),
    "joint limit": arm('<motor joint="hinge" gear="5"/>', joint='actuatorfrcrange="-1 2"'),
    "tendon limit": arm(
        '<motor tendon="cable"/><position tendon="cable" kp="2"/>',
        tendon='actuatorfrcrange="-.5 .3"',
    ),
}


@pytest.mark.parametrize("factor", [0.4, 1.7])
@pytest.mark.parametrize("kind", ACTUATORS)
def test_strength_scales_the_force_of_every_kind_of_actuator(kind, factor):
    nominal, _ = forces_along_a_path(Rig(ACTUATORS[kind]))
    scaled, _ = forces_along_a_path(randomized(ACTUATORS[kind], motor_strength=factor))
    assert np.abs(nominal).max() > 0.01
    np.testing.assert_allclose(scaled, factor * nominal, rtol=1e-9, atol=1e-12)


def test_a_weak_servo_settles_at_its_set_point():
    servo = '<position joint="rail" kp="400" kv="40"/>'
    env = randomized(slider().replace('<motor joint="rail" gear="12"/>', servo), motor_strength=0.5)
    mujoco.mj_step(env.model, env.data, 2000)
    assert env.data.qpos[0] == pytest.approx(1)


def test_strength_leaves_a_motors_encoder_and_rotor_alone():
    sensors = '<sensor><actuatorpos actuator="a"/><actuatorfrc actuator="a"/></sensor>'
    xml = arm('<motor name="a" joint="hinge"/><motor joint="hinge" armature="2"/>', more=sensors)
    envs = Rig(xml), randomized(xml, motor_strength=0.5)
    (_, nominal), (_, weak) = map(forces_along_a_path, envs)
    np.testing.assert_allclose(weak, nominal * [1, 0.5])
    np.testing.assert_allclose(envs[1].data.M, envs[0].data.M)


def test_plain_motors_round_as_they_do_in_stored_runs():
    assert randomized(slider(), motor_strength=0.3).model.actuator_gear[0, 0] == 0.3 * 12


def test_a_heavier_model_equals_one_built_heavier_but_its_muscles_are_no_stronger():
    heavy, built = randomized(slider(), mass=3), Rig(slider(mass=3))
    for field in ("body_inertia", "body_subtreemass", "body_invweight0", "dof_invweight0"):
        np.testing.assert_allclose(getattr(heavy.model, field), getattr(built.model, field))
    nominal, _ = forces_along_a_path(Rig(ACTUATORS["muscle"]))
    np.testing.assert_allclose(
        next(forces_along_a_path(randomized(ACTUATORS["muscle"], mass=3))), nominal
    )


def box(floor="", geom="", more="", joint="<freejoint/>", height=0.09):
    return f"""<mujoco><worldbody><geom name="floor" type="plane" size="1 1 1" {floor}/>
        <body name="box" pos="0 0 {height}">{joint}
        <geom name="box" type="box" size=".1 .1 .1" {geom}/></body></worldbody>{more}</mujoco>"""


def pair(options):
    return f'<contact><pair geom1="floor" geom2="box" {options}/></contact>'


GHOST = 'contype="0" conaffinity="0"'
HINGE = '<joint axis="0 1 0" pos="0 0 .3"/>'
WITH_FRICTION = {
    "geoms": box('friction=".3"', 'friction=".8"'),
    "priority": box('friction=".3" priority="1"', 'friction=".8" condim="1"'),
    "pair": box(GHOST, GHOST, pair('friction=".7 .6 .1 .01 .02" condim="6"')),
    "override": box(more='<option o_friction=".4 .4"><flag override="enable"/></option>'),
    "geometric mean": box('friction=".2"', more='<option fricmix="geometric"/>'),
    "hinged": box(joint=HINGE),
    "cloth": """<mujoco><worldbody><geom type="plane" size="1 1 1" friction=".1"/>
        <flexcomp name="cloth" type="grid" count="2 2 1" spacing=".1 .1 .1" radius=".01" dim="2">
        <edge equality="true"/><contact friction=".9"/></flexcomp></worldbody></mujoco>""",
}
WITHOUT_FRICTION = {
    "one geom": slider(),
    "other types": box('contype="2" conaffinity="2"'),
    "excluded": box(more='<contact><exclude body1="world" body2="box"/></contact>'),
    "disabled": box(more='<option><flag contact="disable"/></option>'),
    "frictionless": box('condim="1"', 'condim="1"'),
    "frictionless by priority": box('condim="1" priority="1"'),
    "frictionless pair": box(more=pair('condim="1"')),
    "no coefficient": box('friction="0 0 0"', 'friction="0 0 0"'),
    "out of reach": box(joint=HINGE, height=0.2),
    "parent and child": """<mujoco><worldbody><body><freejoint/><geom size=".1"/>
        <body><joint/><geom size=".1" pos=".1 0 0"/></body></body></worldbody></mujoco>""",
}


def friction_of_contacts(env):
    mujoco.mj_forward(env.model, env.data)
    contacts = env.data.contact
    return contacts.friction[(contacts.dim > 1) & (contacts.friction[:, 0] > mujoco.mjMINMU)]


@pytest.mark.parametrize("case", WITH_FRICTION)
def test_friction_scales_the_coefficients_of_every_contact(case):
    xml = WITH_FRICTION[case]
    nominal = friction_of_contacts(Rig(xml))
    assert len(nominal) and "friction" in physical_parameters(Rig(xml))
    np.testing.assert_allclose(friction_of_contacts(randomized(xml, friction=0.5)), 0.5 * nominal)


@pytest.mark.parametrize("case", WITHOUT_FRICTION)
def test_friction_is_not_offered_where_no_contact_can_have_any(case):
    env = Rig(WITHOUT_FRICTION[case])
    assert not len(friction_of_contacts(env))
    assert "friction" not in physical_parameters(env)


@pytest.mark.parametrize(
    "xml",
    [
        arm(""),
        arm('<motor joint="hinge" gear="0"/><position joint="hinge" kp="0"/>'),
        arm(more='<option><flag actuation="disable"/></option>'),
        arm('<motor joint="hinge" group="2"/>', more='<option actuatorgroupdisable="2"/>'),
        arm('<motor joint="hinge"/><general joint="hinge" gaintype="user"/>'),
        arm('<pid joint="hinge" input="pos ff"/>'),
        arm(
            '<plugin joint="hinge" plugin="mujoco.pid"><config key="kp" value="4"/></plugin>',
            more='<extension><plugin plugin="mujoco.pid"/></extension>',
        ),
    ],
    ids=["none", "no force", "disabled", "group disabled", "callback", "feedforward", "plugin"],
)
def test_strength_is_not_offered_unless_it_would_scale_some_force_and_all_of_it(xml):
    assert physical_parameters(Rig(xml)) == ("mass", "friction")


def test_mass_is_not_offered_where_nothing_moves():
    assert physical_parameters(Rig(box(joint=""))) == ()


class Draws(Rig):
    def prepare(self):
        self.own_mass = self.model.body_mass[1] = self.np_random.uniform(1, 5)
        mujoco.mj_setConst(self.model, self.data)


class Rebuilds(Rig):
    def prepare(self):
        self.own_mass = self.np_random.uniform(1, 5)
        self.build(slider(self.own_mass))


class Grows(Rig):
    own_mass = 1.0

    def prepare(self):
        mujoco.mj_forward(self.model, self.data)
        self.model.body_mass[1] += 0.5
        self.own_mass += 0.5
        mujoco.mj_setConst(self.model, self.data)


class Constant(Rig):
    own_mass = 1.0


@pytest.mark.parametrize("kind", [Constant, Draws, Rebuilds, Grows])
def test_factors_go_on_top_of_an_envs_own_values_from_the_first_observation(kind):
    env = kind()
    physics = physics_of(env, mass=2, motor_strength=0.25)
    for seed in range(4):
        first, _ = physics.reset(seed)
        expected = pytest.approx([0.25 * 12 / (2 * env.own_mass), 2 * env.own_mass])
        assert first == expected and env.step([0])[0] == expected
    assert mujoco.mj_forward is mj_forward and "_look" not in vars(env)


def test_what_an_env_sets_during_an_episode_is_its_own_value_in_the_next():
    env = Rig()
    physics = physics_of(env, mass=2)
    physics.reset(0)
    env.model.body_mass[1] = 5
    assert physics.reset(1)[0][1] == 10


@pytest.fixture
def registered(monkeypatch):
    for kind in (Rig, Draws):
        spec = gymnasium.envs.registration.EnvSpec(f"{kind.__name__}-v0", kind, max_episode_steps=7)
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    return "env=gym env.workers=0 env.id="


def test_an_env_that_draws_its_own_masses_resumes_exactly(train, registered):
    settings = f"{registered}Draws-v0 +randomize.mass=10..20 schedule=constant"
    with Driver(settings, size=8) as driver:
        assert driver.reset()["vector"][:, 1].min() > 10
    run = train(f"{settings} steps=128")
    result = cli(f"resume {run} steps=256")
    assert result.status == 0 and "start again" not in result.out
    assert run.metrics[-1]["loss/value"] == train(f"{settings} steps=256").metrics[-1]["loss/value"]


def test_margin_certifies_only_what_is_offered(train, registered):
    run = train(f"{registered}Rig-v0 steps=1")
    (margin,) = cli(f"margin {run} --episodes 2 --max-lag 1 --json").json()["runs"]
    assert {"mass", "motor_strength"} <= margin["axes"].keys() and "friction" not in margin["axes"]
    assert "which has: mass, motor_strength" in cli(f"eval {run} +randomize.friction=2").err
