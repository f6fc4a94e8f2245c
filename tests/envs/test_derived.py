"""A parameter is not offered if a factor on it would miss a constant that is computed from it."""

import argparse
import sys
from dataclasses import dataclass

import pytest
import torch

from rlrun.config.env import TaskConfig
from rlrun.envs.pendulum import Pendulum
from rlrun.sim.simulator import open_simulator
from rlrun.variables.reach import Reach

SETTINGS = argparse.Namespace(level=1)


@dataclass
class FromField(Pendulum):
    def __post_init__(self):
        self.inertia = torch.tensor(self.mass * 0.3)
        self.drawn_length = 100 * self.length

    def observe(self, state):
        return super().observe(state) * self.inertia

    def render(self, state):
        return self.drawn_length


class FromAttribute(FromField):
    def __init__(self):
        self.mass = 2.0
        self.inertia = self.mass * 0.3


class FromProperty(Pendulum):
    @property
    def inertia(self):
        return self.mass * 0.3

    def step(self, state, action, random):
        state, reward, terminated = super().step(state, action, random)
        return state, reward * self.inertia, terminated


def scaled(task, observation):
    return observation * task.inertia


class FromHelper(FromField):
    @torch.no_grad()
    def observe(self, state):
        return scaled(self, Pendulum.observe(self, state))


@dataclass
class FromPart(Pendulum):
    def __post_init__(self):
        self.body = argparse.Namespace(mass=self.mass)

    def observe(self, state):
        return super().observe(state) * self.body.mass


class FromClassBody(Pendulum):
    mass = 1.0
    inertia = mass * 0.3

    def observe(self, state):
        return super().observe(state) * self.inertia


class Levelled(Pendulum):
    def start(self, random):
        SETTINGS.level += 1
        return super().start(random)


@pytest.mark.parametrize(
    ("name", "missing"),
    [
        *((f"From{x}", {"mass"}) for x in ("Field", "Attribute", "Helper", "Part", "ClassBody")),
        ("FromProperty", set()),
    ],
)
def test_only_the_parameter_behind_a_stored_constant_is_withheld(name, missing, monkeypatch):
    monkeypatch.setitem(sys.modules, "derived_tasks", sys.modules[__name__])
    spec = open_simulator(TaskConfig(target=f"derived_tasks:{name}")).spec
    assert set(Pendulum.physical_parameters) - set(spec.parameters) == missing


def test_state_in_parsed_arguments_is_found():
    assert [variable.label for variable in Reach([Levelled()]).variables] == ["Namespace.level"]
