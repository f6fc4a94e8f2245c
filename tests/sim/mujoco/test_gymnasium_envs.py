"""Gymnasium envs that users build on MuJoCo: their own changes to the model, and its warnings."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest

from harness import Driver, cli
from rlrun.sim.gym.factory import GymFactory
from rlrun.sim.gym.physics import RandomizedPhysics, physical_parameters

mujoco = pytest.importorskip("mujoco", minversion="4.2")

SLIDER = """<mujoco>{compiler}<worldbody><body name="cart"><joint name="rail" type="slide"
    axis="1 0 0"/><geom size=".1" mass="4"/></body></worldbody>
    <actuator><motor joint="rail"/></actuator></mujoco>"""


class Cart(gymnasium.Env):
    """Observes its mass twice: by its acceleration under a unit force, and in the model."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, compiler=""):
        self.model = mujoco.MjModel.from_xml_string(SLIDER.format(compiler=compiler))
        self.data = mujoco.MjData(self.model)
        self.data.ctrl[:] = 1

    def reset(self, *, seed=None, options=None):
        mujoco.mj_forward(self.model, self.data)
        return self.observe(), {}

    def step(self, action):
        self.change()
        mujoco.mj_step(self.model, self.data)
        return self.observe(), 0.0, False, False, {}

    def change(self):
        pass

    def observe(self):
        return np.array([1 / self.data.qacc[0], self.model.body_mass[1]])


class Loaded(Cart):
    def change(self):
        self.model.body("cart").mass = 5

    def reset(self, *, seed=None, options=None):
        self.change()
        return super().reset(seed=seed)


class Leaking(Cart):
    def change(self):
        self.model.body_mass[1] -= 0.5


class Loading(gymnasium.Wrapper):
    def step(self, action):
        self.unwrapped.model.body_mass[1] += 1
        return super().step(action)


@pytest.mark.parametrize(
    ("make", "own_masses"),
    [
        (Loaded, [5, 5, 5, 5]),
        (Leaking, [3.5, 3, 2.5, 2]),
        (lambda: Loading(Cart()), [5, 6, 7, 8]),
    ],
)
def test_a_factor_goes_on_top_of_what_a_step_sets(make, own_masses):
    env, seen = make(), []
    physics = RandomizedPhysics(env, {"mass": np.full((2, 1), 3.0)}, 0)
    for seed in range(2):
        physics.reset(seed)
        seen += [env.step([0])[0] for _ in range(2)]
    assert np.array(seen) == pytest.approx(np.outer(own_masses, [3, 3]))


def test_an_env_that_sets_its_mass_at_every_step_trains_and_resumes(train, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Loaded-v0", Loaded, max_episode_steps=7)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    settings = "env=gym env.workers=0 env.id=Loaded-v0 +randomize.mass=2"
    with Driver(settings, size=2) as driver:
        driver.reset()
        assert np.allclose(driver.step().obs["vector"], 10)
    resumed = cli(f"resume {train(f'{settings} steps=128')} steps=256")
    assert resumed.status == 0 and "again" not in resumed.out


def test_a_stored_run_goes_on_without_a_factor_that_is_no_longer_offered(train, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Cart-v0", Cart, max_episode_steps=7)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(
            "rlrun.sim.mujoco.parameters.parameters_of", lambda _: ("friction",)
        )
        run = train("env=gym env.workers=0 env.id=Cart-v0 +randomize.friction=2 steps=128")
    for action in (f"eval {run}", f"resume {run} steps=256"):
        result = cli(action)
        assert result.status == 0 and "randomize.friction is left out" in result.out + result.err


def test_a_warning_about_a_users_model_is_shown_once(capfd, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("OldCart-v0", Cart)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    make = GymFactory("", spec, {"compiler": '<compiler settotalmass="2"/>'})
    for _ in range(3):
        make()
    assert "".join(capfd.readouterr()).count("'settotalmass' is deprecated") == 1
    assert not Path("MUJOCO_LOG.TXT").exists()


class Pushed(Cart):
    def __init__(self, throttle):
        super().__init__()
        self.data.ctrl[:] = throttle

    def change(self):
        self.data.qfrc_applied[:] = 1

    def observe(self):
        return np.zeros(2)


@pytest.mark.parametrize("throttle", [0, 1])
def test_motor_strength_is_offered_only_if_the_env_uses_its_motors(throttle):
    assert ("motor_strength" in physical_parameters(Pushed(throttle))) is bool(throttle)


def test_a_live_env_is_not_moved_to_find_its_parameters():
    env = Pushed(0)
    assert "mass" in physical_parameters(env, may_step=False) and env.data.time == 0
