"""A torch task offers only the physical parameters that change something."""

import dataclasses
import math

import pytest
import torch
from gymnasium.spaces import Box

from harness import Driver, tiny_config
from rlrun.sim import Task
from rlrun.sim.task.parameters import has_effect
from rlrun.sim.task.source import load_task

BUILT_IN = ["pole", "cartpole", "pendulum", "acrobot", "mountain_car", "mountain_car_continuous"]


def effective_parameters(task):
    names = task.physical_parameters
    return tuple(name for name in names if has_effect(task, name, getattr(task, name)))


@pytest.mark.parametrize("env", BUILT_IN)
def test_a_factor_on_a_built_in_task_equals_building_it_with_that_value(env):
    def observed(overrides=""):
        driver = Driver(f"env={env} {overrides}", size=3)
        driver.reset()
        return [driver.step(0.0 if env.endswith("car") else 2.0) for _ in range(3)][-1].obs

    task = load_task(tiny_config(f"env={env}").env)
    assert effective_parameters(task) == task.physical_parameters != ()
    for name in task.physical_parameters:
        randomized = observed(f"+randomize.{name}=1.5")
        built = observed(f"+env.kwargs.{name}={1.5 * getattr(task, name)}")
        torch.testing.assert_close(randomized, built)
        assert not randomized["vector"].allclose(observed()["vector"]), name


@dataclasses.dataclass
class Ball(Task):
    gravity: float = 9.8
    bounce: float = 0.5
    drop_height: float = 100.0
    ceiling: float = 200.0
    sensor_gain: float = 2.0
    wind: float = 0.0
    mass: float = 2.0
    colour: float = 0.3
    radius: float = 0.1
    drag: float = 0.1
    spin: float = 1.0

    observation_space = action_space = Box(-1, 1, (1,))

    def __post_init__(self):
        self.inverse_mass = 1 / self.mass
        self.slowed = lambda speed: speed * (1 - self.drag)

    def start(self, random):
        return {"height": self.drop_height + random.uniform(), "speed": random.uniform()}

    def step(self, state, action, random):
        _area = math.pi * self.radius**2
        speed = self.slowed(state["speed"]) + self.inverse_mass * action[:, 0] + self.wind
        speed = torch.where(state["height"] < 0, -self.bounce * speed, speed)
        speed[:] -= self.gravity
        height = state["height"] + speed
        return {"height": height, "speed": speed}, height, height > self.ceiling

    def observe(self, state):
        return (self.sensor_gain * state["height"])[:, None]

    def observe_for_critic(self, state):
        return (self.spin * state["speed"])[:, None]


def offered(*names):
    ball = Ball()
    ball.physical_parameters = names
    return effective_parameters(ball)


def test_a_parameter_counts_wherever_and_however_rarely_it_acts():
    names = ("gravity", "bounce", "drop_height", "ceiling", "sensor_gain", "drag")
    assert offered(*names) == names


@pytest.mark.parametrize("name", ["wind", "mass", "colour", "radius", "spin"])
def test_a_parameter_that_changes_nothing_is_not_offered(name):
    assert offered("gravity", name) == ("gravity",)
