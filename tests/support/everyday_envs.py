"""Envs and tasks with reports, curricula, masks, and other needs. Importing registers them."""

import fcntl
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text

from rlrun.sim import Task

ONE_VALUE = Box(-np.inf, np.inf, (1,))


class Base(gymnasium.Env):
    """Four steps, each of which pays its action."""

    observation_space, action_space = ONE_VALUE, Discrete(2)
    length = 4

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        self.begin()
        return self.look(), self.tell()

    def step(self, action):
        self.age += 1
        reward = float(self.pay(action))
        return self.look(), reward, self.age >= self.length, False, self.tell()

    def begin(self):
        pass

    def look(self):
        return np.float32([self.age])

    def pay(self, action):
        return action

    def tell(self):
        return {}


class Talker(Base):
    def begin(self):
        self.wins = self.np_random.random() < 0.5

    def pay(self, action):
        return self.wins / self.length

    def tell(self):
        if self.age == 0:
            return {"level": 7, "age": 100}
        info = {"age": self.age, "arm": {"load": np.float32(2), "name": "left"}, "path": np.ones(3)}
        info |= {"gap": np.nan if self.age == 1 else np.array([6.0]), "none": None}
        if self.age == self.length:
            info |= {"fuel": 9} | ({"is_success": np.True_} if self.wins else {})
        return info


class Babbler(Base):
    def tell(self):
        return {f"cell{self.np_random.integers(1e9)}": 1 for _ in range(60)} | {"success": 1}


class Thrifty(Base):
    """Its reward is what it costs."""

    def begin(self):
        self.cost = 0

    def pay(self, action):
        self.cost = action
        return action

    def tell(self):
        return {"cost": self.cost}


class Course(Base):
    """Pays the progress that it was last told."""

    def set_progress(self, progress):
        self.progress = progress

    def pay(self, action):
        return self.progress


class Windy(Base):
    """`wind` is only stored, while `mass` and `length_scale` are worked into other values."""

    def __init__(self, wind=0.0, mass=1.0, gusts=0):
        self.wind, self.weight, self.gusts = wind, 10 * mass, gusts
        self.radius = 1.0
        self.width = 2 * self.radius
        self.options = {"slope": 0.0}
        with Path("made").open("a") as file:
            file.write("x")

    def begin(self):
        self.fuel = 1.0

    def pay(self, action):
        return self.wind + self.weight + self.width + self.gusts + self.options["slope"]

    def tell(self):
        return {"wind": self.wind, "gusts": self.gusts, "is_whole": type(self.gusts) is int}


class Seats(Base):
    """Each of five seats can be taken once, and the best ones pay only early on."""

    action_space, length = Discrete(5, start=1), 5

    def __init__(self, source="info", jams=False):
        self.source, self.jams = source, jams
        if source == "observation":
            self.observation_space = Dict({"age": ONE_VALUE, "action_mask": MultiBinary(5)})
        if source == "method":
            self.action_masks = lambda: list(map(bool, self.free))

    @property
    def is_late(self):
        return self.source == "steps" and self.age > 0

    def begin(self):
        self.free = np.ones(5, np.int8)

    def look(self):
        age = super().look()
        return (
            {"age": age, "action_mask": self.free.copy()} if self.source == "observation" else age
        )

    def pay(self, action):
        if not self.free[action - 1]:
            Path("violation").touch()
        self.free[action - 1] = 0
        self.free *= not (self.jams and self.age == 3)
        return self.age == 1 and action == 4

    def tell(self):
        return {"action_mask": self.free.copy()} if self.source == "info" or self.is_late else {}


class Dials(Base):
    """Two dials of unequal size and a lever. One setting of each dial is allowed at a time."""

    action_space = Dict({"dials": MultiDiscrete([2, 4]), "lever": Box(-1, 1, (1,))})

    def pay(self, action):
        if list(action["dials"]) != [self.age % 2, self.age % 4]:
            Path("violation").touch()
        return action["lever"][0]

    def tell(self):
        return {"action_mask": tuple(np.eye(n, dtype=np.int8)[(self.age + 1) % n] for n in (2, 4))}


class FixedMask(Base):
    """Says only at the reset that the action which pays is ruled out."""

    def tell(self):
        return {} if self.age else {"action_mask": [1, 0]}


class Twins(Base):
    """Two rooms look alike and need opposite actions."""

    length = 30

    def begin(self):
        self.room = 0

    def look(self):
        return np.float32([0])

    def step(self, action):
        self.age += 1
        self.room += int(np.ravel(action)[0] > 0) == self.room
        return self.look(), float(self.room == 2), self.room == 2, self.age == self.length, {}


class SmoothTwins(Twins):
    action_space = Box(-1, 1, (1,))


class Robot(Base):
    """Only one can be open. Its level rises with each episode, and it pays that."""

    def __init__(self, is_locked=True):
        self.lock = Path("robot.lock").open("w")  # noqa: SIM115
        if is_locked:
            fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with Path("opened").open("a") as file:
            file.write("x")
        self.level, self.mass = 0, 1.0
        self.weight = 10 * self.mass

    def begin(self):
        self.level += 1

    def tell(self):
        return {"level": self.level}

    def pay(self, action):
        assert self.age <= self.length
        return action

    def state_dict(self):
        return {"level": self.level}

    def load_state_dict(self, state):
        self.level = state["level"]

    def close(self):
        self.lock.close()


class Mission(Base):
    observation_space = Dict(
        {
            "view": Box(0, 255, (7, 7, 3), np.uint8),
            "words": Text(9),
            "truth": Dict({"speed": Box(-9, 9, (2,)), "gear": Discrete(3)}),
            "age": ONE_VALUE,
        }
    )

    def look(self):
        view, truth = np.zeros((7, 7, 3), np.uint8), {"speed": np.float32([5, self.age]), "gear": 2}
        return {"view": view, "words": "go", "truth": truth, "age": super().look()}


class CostlySeeds(Base):
    def reset(self, *, seed=None, options=None):
        with Path("seeded").open("a") as file:
            file.write("x" * (seed is not None))
        return super().reset(seed=seed)

    def look(self):
        return np.float32([self.np_random.normal()])


for name, kind in list(globals().items()):
    if isinstance(kind, type) and issubclass(kind, Base):
        gymnasium.register(f"{name}-v0", f"everyday_envs:{name}")


@dataclass
class Reach(Task):
    """Four steps. Half of the episodes succeed, and only those end by themselves."""

    wind: float = 0.0
    idle: float = 1.0

    observation_space, action_space, max_steps = ONE_VALUE, Box(-1, 1, (1,)), 4
    physical_parameters = ("wind",)

    def start(self, random):
        wins = random.uniform() < 0.5
        return {"age": torch.zeros_like(wins, dtype=torch.float32), "wins": wins}

    def step(self, state, action, random):
        age, one = state["age"] + 1, torch.ones_like(state["age"])
        terms = {"alive": one, "effort": -action[:, 0].square(), "wind": one * self.wind}
        return state | {"age": age}, terms, state["wins"] & (age == 4)

    def observe(self, state):
        return state["age"][:, None]

    def metrics(self, state):
        age = state["age"]
        late = torch.where(age > 2, age, torch.nan)
        # Every episode passes the goal at its second step, which does not count.
        success = (age == 2) | (state["wins"] & (age == 4))
        return {"age": age, "late": late, "success": success, "progress": 0 * age + self.progress}


class Shy(Reach):
    """Mentions success only when there is one."""

    def metrics(self, state):
        return {"success": torch.where(state["wins"], 1.0, torch.nan)}


class Scalar(Reach):
    def observe(self, state):
        return super().observe(state) + float(self.wind)


class Stairs(Reach):
    """Each env climbs a level with each episode."""

    def start(self, random):
        state = super().start(random)
        return state | {"level": torch.zeros_like(state["age"])}

    def start_next(self, state, random):
        return self.start(random) | {"level": state["level"] + state["age"] / 4}

    def metrics(self, state):
        return {"level": state["level"]}


class OwnNames(Reach):
    """Uses the names of later features for other things."""

    metrics = ("speed",)

    def __init__(self):
        super().__init__()
        self.progress = 3.0

    def step(self, state, action, random):
        state, _, terminated = super().step(state, action, random)
        return state, 0 * state["age"] + self.progress, terminated


class Chairs(Task):
    """Each of five chairs can be taken once. A chair that is taken twice costs 1000."""

    observation_space, action_space = ONE_VALUE, Discrete(5)

    def __init__(self, length=5):
        self.max_steps = length

    def start(self, random):
        return {"free": random.uniform(shape=(5,)) < 2}

    def step(self, state, action, random):
        chosen = action[:, None] == torch.arange(5)
        is_taken = (chosen & ~state["free"]).any(1)
        return {"free": state["free"] & ~chosen}, -1000.0 * is_taken, is_taken

    def observe(self, state):
        return state["free"].float().sum(1, keepdim=True)

    def action_mask(self, state):
        return state["free"]


CALLS = torch.zeros(())


class CountsOnClass(Reach):
    """Pays the number of its steps so far."""

    calls = torch.zeros(())

    def count(self):
        self.calls += 1
        return self.calls

    def step(self, state, action, random):
        state, _, terminated = super().step(state, action, random)
        return state, 0 * state["age"] + self.count(), terminated


@dataclass
class CountsInField(CountsOnClass):
    calls: torch.Tensor = torch.zeros(())  # noqa: RUF009


class CountsOnModule(CountsOnClass):
    def count(self):
        return CALLS.add_(1)


class CentresItself(Reach):
    def __init__(self):
        super().__init__()
        self.mean = torch.zeros(())

    def observe(self, state):
        self.mean.lerp_(state["wins"].float().mean(), 0.1)
        return super().observe(state) - self.mean
