"""A parameter is not offered if a factor on it would miss a constant that is computed from it."""

import argparse
import functools
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from rlrun.config.env import TaskConfig
from rlrun.envs.pendulum import Pendulum
from rlrun.sim.simulator import open_simulator
from rlrun.sim.task.source import load_task
from rlrun.variables.reach import Reach

SETTINGS = argparse.Namespace(level=1)
MASS = NOMINAL_MASS = 1.0
INERTIA = 0.3 * MASS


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


class FromArgument(FromField):
    def __init__(self, m=1.0):
        self.mass, self.inertia = m, 0.3 * m


class FromModule(Pendulum):
    def __init__(self):
        self.mass = MASS

    def observe(self, state):
        return super().observe(state) * INERTIA


class FromDict(FromField):
    def __init__(self):
        settings = {"mass": 1.0}
        self.mass = settings["mass"]
        self.inertia = 0.3 * settings["mass"]


class FromCache(FromProperty):
    @functools.cached_property
    def inertia(self):
        return self.mass * 0.3


class FromNominal(FromField):
    """Its two parameters start out equal, and its constant is meant to stay."""

    def __init__(self, size=NOMINAL_MASS):
        self.mass = size
        self.length = size
        self.inertia = 0.3 * NOMINAL_MASS


class FromNothing(Pendulum, torch.nn.Module):
    """Picks its dynamics, and draws its terrain, as it is made."""

    __hash__ = object.__hash__

    def __init__(self):
        torch.nn.Module.__init__(self)
        self.dynamics, self.terrain = super().step, np.random.default_rng().random()

    def step(self, state, action, random):
        state, reward, terminated = self.dynamics(state, action, random)
        return state, reward + self.terrain, terminated


class Levelled(Pendulum):
    def start(self, random):
        SETTINGS.level += 1
        return super().start(random)


@pytest.mark.parametrize(
    ("name", "missing"),
    [
        *((f"From{x}", {"mass"}) for x in ("Field", "Attribute", "Helper", "Part", "ClassBody")),
        *((f"From{x}", {"mass"}) for x in ("Argument", "Module", "Dict", "Cache")),
        ("FromNominal", set()),
        ("FromProperty", set()),
        ("FromNothing", set()),
    ],
)
def test_only_the_parameter_behind_a_stored_constant_is_withheld(name, missing, monkeypatch):
    monkeypatch.setitem(sys.modules, "derived_tasks", sys.modules[__name__])
    spec = open_simulator(TaskConfig(target=f"derived_tasks:{name}")).spec
    assert set(Pendulum.physical_parameters) - set(spec.parameters) == missing


def test_state_in_parsed_arguments_is_found():
    assert [variable.label for variable in Reach([Levelled()]).variables] == ["Namespace.level"]


def test_the_refusal_names_the_constant(train, monkeypatch):
    monkeypatch.setitem(sys.modules, "derived_tasks", sys.modules[__name__])
    with pytest.raises(ValueError, match="computes inertia from it only once"):
        train("env=task env.target=derived_tasks:FromField +randomize.mass=2")


def test_every_copy_of_a_task_draws_the_same_terrain(monkeypatch):
    monkeypatch.setitem(sys.modules, "derived_tasks", sys.modules[__name__])
    config = TaskConfig(target="derived_tasks:FromNothing")
    assert load_task(config).terrain == load_task(config).terrain != FromNothing().terrain
