"""Envs and wrappers that keep state, draw global numbers or hang. Importing registers them."""

import ctypes
import itertools
import os
import pdb
import random
import signal
import sys
import time
import types
import weakref
from collections import deque
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Box, Discrete

PROGRESS = {"level": 0}
VISITS = np.zeros(50_000)
HISTORY = [0] * 2000
NUMBERS = itertools.count(1)
TURNS = itertools.cycle(np.arange(1, 1000))
DICE = np.random.default_rng()
STATISTICS = wrappers.utils.RunningMeanStd()
rounds = 0
port = None
alive = weakref.WeakSet()


class Walk(gymnasium.Env):
    """Pays 3 a step."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Discrete(2)

    def __init__(self, length=6):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.look(), {}

    def step(self, action):
        self.age += 1
        reward = self.pay(action)
        return self.look(), reward, self.age == self.length, False, {}

    def look(self):
        self.seen = 50 + self.np_random.normal()
        return np.float32([self.seen])

    def pay(self, action):
        return 3.0


class Side(Walk):
    """Pays for telling on which side of 50 the observation is."""

    def pay(self, action):
        return float(action == (self.seen > 50))


class Clock(Walk):
    observation_space = Box(-np.inf, np.inf, (1,), np.float64)

    def look(self):
        return np.array([2e9 + self.np_random.normal()])


class Tuner(Walk):
    def __init__(self, low, high):
        super().__init__()
        self.action_space = Box(low, high, (1,))


class TwoObjectives(Walk):
    def pay(self, action):
        return np.array([1.0, 4.0])


class Ladder(Walk):
    """Each step pays the level, which rises with each episode and is kept where `home` says."""

    class_level = 0

    def __init__(self, home="self", length=6):
        super().__init__(length)
        self.home, self.level = home, 0

    def reset(self, **options):
        global rounds
        if self.home == "class":
            type(self).class_level += 1
        elif self.home == "dict":
            PROGRESS["level"] += 1
        elif self.home == "module":
            rounds += 1
        elif self.home == "array":
            VISITS[-1] += 1
            self.level = VISITS[-1]
        elif self.home == "list":
            HISTORY.append(1)
            self.level = sum(HISTORY)
        elif self.home == "counter":
            self.level = next(NUMBERS)
        elif self.home == "cycle":
            self.level = next(TURNS)
        else:
            self.level += 1
        return super().reset(**options)

    def pay(self, action):
        levels = {"class": self.class_level, "dict": PROGRESS["level"], "module": rounds}
        return float(levels.get(self.home, self.level))


class SavedLadder(Walk):
    """Its level rises at the end of an episode."""

    def __init__(self, extra=None):
        super().__init__()
        self.level, self.extra = np.zeros(1), extra

    def pay(self, action):
        self.level += self.age == self.length
        return self.level[0] + action

    def state_dict(self):
        return {"level": self.level, 7: (deque([1], 3), object() if self.extra else None)}

    def load_state_dict(self, state):
        assert state[7] == (deque([1]), None)
        self.level = state["level"]


class HiddenLadder(Ladder):
    """Its level has no effect until long after any test has ended."""

    def pay(self, action):
        return float(self.level > 1e6)


class NumpyDice(Walk):
    def __init__(self):
        super().__init__()
        self.bias = np.random.rand()

    def pay(self, action):
        return self.bias + action * np.random.normal()


def _rare_gust():
    return random.random()


class PythonDice(Walk):
    def pay(self, action):
        return _rare_gust() if self.seen > 51.5 else 0.0


class TorchDice(Walk):
    def pay(self, action):
        import torch

        return float(torch.rand(()))


class ModuleDice(Walk):
    def pay(self, action):
        return DICE.random()


class SelfScaled(Side):
    """Standardizes its observations by all those before them."""

    def __init__(self):
        super().__init__()
        self.past = [49.0, 51.0]

    def look(self):
        self.past.append(super().look()[0])
        return np.float32([(self.seen - np.mean(self.past)) / np.std(self.past)])


class SelfCentred(SelfScaled):
    def look(self):
        super().look()
        self.mean = np.mean(self.past)
        return np.float32([self.seen - self.mean])


class SelfScaledPay(SelfScaled):
    def pay(self, action):
        self.obs_std = np.std(self.past)
        return super().pay(action) / self.obs_std


class ScaledByModule(Side):
    def look(self):
        STATISTICS.update(super().look())
        return np.float32([(self.seen - STATISTICS.mean) / (STATISTICS.var**0.5 + 1)])


class Drifting(Side):
    """Its sensor's bias wanders from episode to episode."""

    bias = 0.0

    def look(self):
        self.bias += self.np_random.normal() * (self.age == 0)
        return super().look() + np.float32(self.bias)


class Weakening(Walk):
    """Its motor's gain wanders from episode to episode."""

    gain = 1.0

    def look(self):
        self.gain *= 1 + self.np_random.random() * (self.age == 0) / 10
        return np.float32([self.gain * self.age])

    def pay(self, action):
        return self.gain * self.age


class Widening(Ladder):
    """A curriculum that changes only the scale of what is seen."""

    def look(self):
        return self.level * super().look()

    def pay(self, action):
        return 1.0


class Timed(Side):
    dt = 0.01


class Wild(Walk):
    def pay(self, action):
        return np.random.default_rng().random()


class Settling(Walk):
    """Its `reset` calls its own `step`, with an argument that only it knows."""

    def reset(self, **options):
        super().reset(**options)
        return self.step(0, counts=False)[0], {}

    def step(self, action, counts=True):
        self.age -= not counts
        return super().step(action)


class OwnDice(Walk):
    """Seeds its generator once, and never again."""

    def __init__(self, kind="numpy"):
        super().__init__()
        if kind == "torch":
            import torch

            self.dice = torch.Generator().manual_seed(0)
            self.draw = lambda: torch.rand((), generator=self.dice).item()
        else:
            kinds = {"numpy": np.random.default_rng, "old": np.random.RandomState}
            self.dice = kinds.get(kind, random.Random)(0)
            self.draw = self.dice.random

    def pay(self, action):
        return self.draw()


class Snapshot(Side):
    """Its state exists only after a reset."""

    def state_dict(self):
        return {"age": self.age, "np_random": self.np_random}

    def load_state_dict(self, state):
        self.age, self.np_random = state["age"], state["np_random"]


class Serial(Walk):
    """Opens its port on first use, which works only once."""

    def reset(self, **options):
        global port
        if port is None:
            port = Path("port").open("x")  # noqa: SIM115
        return super().reset(**options)


class Heavy(Walk):
    """Is slow to make, and notes each time in a file. It can keep a level deep within itself."""

    def __init__(self, rise=0):
        super().__init__()
        time.sleep(0.06)
        with Path("made").open("a") as file:
            file.write("x")
        self.table, self.rise = np.ones((300, 300), order="F"), rise
        self.parts = [types.SimpleNamespace(levels=[0] * 2000)]

    def pay(self, action):
        self.parts[0].levels[-1] += self.rise * (self.age == self.length)
        return self.seen + self.parts[0].levels[-1]


class Counted(NumpyDice):
    def __init__(self):
        super().__init__()
        alive.add(self)


class Fragile(Walk):
    """Does `deed` in its `at`th call of the method `where`."""

    def __init__(self, deed, where="step", at=100, length=6):
        super().__init__(length)
        self.deed, self.where, self.left = deed, where, at
        self.count("make")

    def reset(self, **options):
        self.count("reset")
        return super().reset(**options)

    def pay(self, action):
        self.count("step")
        return 0.0

    def count(self, where):
        self.left -= where == self.where
        if where == self.where and self.left == 0:
            getattr(self, self.deed)()

    def retry(self):
        while True:
            try:
                time.sleep(60)
            except Exception:
                continue

    def spin(self):
        while True:
            time.sleep(0.01)

    def deadlock(self):
        mutex, libc = ctypes.create_string_buffer(64), ctypes.CDLL(None)
        libc.pthread_mutex_lock(mutex)
        libc.pthread_mutex_lock(mutex)

    def debug(self):
        pdb.Pdb(stdin=SlowTypist(), nosigint=True, readrc=False, stdout=sys.stderr).set_trace()

    def preempt(self):
        os.kill(os.getpid(), signal.Signals[os.environ.get("PREEMPT_BY", "SIGUSR2")])

    def quit(self):
        sys.exit(0)

    def insist(self):
        raise AssertionError


class SlowTypist:
    def readline(self):
        time.sleep(1)
        return "continue\n"


class Laps(gymnasium.Wrapper):
    """Ends an episode every two steps of the env's own, and pays 1 a step."""

    is_finished = True

    def reset(self, **options):
        if self.is_finished:
            self.last, _ = self.env.reset(**options)
        return self.last, {}

    def step(self, action):
        self.last, _, self.is_finished, _, info = self.env.step(action)
        return self.last, 1.0, self.unwrapped.age % 2 == 0, False, info


class Tenth(gymnasium.RewardWrapper):
    def reward(self, reward):
        return float(np.sum(reward)) / 10


class SkipBeneath(gymnasium.Wrapper):
    """Three steps of the bare env for one, and no reward."""

    def step(self, action):
        for _ in range(3):
            observation, _, *rest = self.unwrapped.step(action)
        return observation, 0.0, *rest


class Shift(gymnasium.Wrapper):
    def __init__(self, env, by=50):
        super().__init__(env)
        self.by, self.steps = by, 0

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        return observation - self.by, info

    def step(self, action):
        self.steps += 1
        observation, *rest = self.env.step(action)
        return observation - self.by, *rest


class Clip(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation.clip(-10, 10)


class Jitter(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation + np.random.normal(size=1).astype(np.float32)


class Static(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation + np.random.default_rng().random(1, np.float32)


class Hum(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.generator = np.random.default_rng(0)

    def observation(self, observation):
        self.last = observation + self.generator.random(1, np.float32)
        return self.last


class ShowLevel(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation + self.unwrapped.level


class Centre(gymnasium.ObservationWrapper):
    """Takes a new mean every 500 observations."""

    def __init__(self, env):
        super().__init__(env)
        self.seen, self.mean = [], 0.0

    def observation(self, observation):
        self.seen.append(observation)
        if len(self.seen) % 500 == 0:
            self.mean = np.mean(self.seen)
        return observation - self.mean


class SharedPeak(gymnasium.ObservationWrapper):
    peak: ClassVar = [1.0]

    def observation(self, observation):
        self.peak[0] = max(self.peak[0], observation[0])
        return observation / self.peak[0]


class Wear(gymnasium.ActionWrapper):
    uses = 0

    def action(self, action):
        self.uses += 1
        return action if self.uses < 100 else 0


class Flip(gymnasium.ActionWrapper):
    def action(self, action):
        return 1 - action


class TwoTrials(gymnasium.Wrapper):
    """Makes one episode of two."""

    def reset(self, **options):
        self.is_first = True
        return self.env.reset(**options)

    def step(self, action):
        observation, reward, terminated, *rest = self.env.step(action)
        if terminated and self.is_first:
            (observation, _), terminated, self.is_first = self.env.reset(), False, False
        return observation, reward, terminated, *rest


class WarmUp(gymnasium.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        return self.env.step(0)[0], {}


class Rebuild(gymnasium.Wrapper):
    """Makes another env for each episode, as one that randomizes a model file does."""

    def reset(self, **options):
        self.env = Walk(length=4)
        return self.env.reset(**options)


def replace(env):
    return Walk(length=5)


def usual_stack(env):
    return Clip(wrappers.NormalizeObservation(env))


def flipped_laps(env):
    return Laps(Flip(env))


def running_mean(env):
    mean = np.zeros(1, np.float32)

    def centred(observation):
        mean[:] += 0.01 * (observation - mean)
        return observation - mean

    return wrappers.TransformObservation(env, centred, env.observation_space)


for name, kind in list(globals().items()):
    if isinstance(kind, type) and issubclass(kind, Walk):
        gymnasium.register(f"{name}-v0", f"tricky_envs:{name}")
for name, entry_point in {
    "PaidInTenths": lambda: Tenth(Walk()),
    "NormalPay": lambda: wrappers.NormalizeReward(Walk()),
    "NormalView": lambda: wrappers.NormalizeObservation(Walk()),
    "Repeated": lambda: wrappers.MaxAndSkipObservation(Timed(length=24), skip=4),
    "Clipped": lambda: Clip(Walk()),
}.items():
    gymnasium.register(f"{name}-v0", entry_point)
gymnasium.register("OnlyVector-v0", vector_entry_point="gymnasium.vector:SyncVectorEnv")
