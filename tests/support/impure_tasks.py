"""Tasks that keep state outside their state, draw their own numbers, or misuse an index."""

import itertools
import os
import random as python_random
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from toy_tasks import Clock

TALLY = 0


def _counter():
    count = 0

    def advance():
        nonlocal count
        count += 1
        return count

    return advance


class Stage:
    def __init__(self):
        self.number = 0


class Keeps(Clock):
    """Pays 1, and 2 once something that it keeps in the way `where` has counted to `after`."""

    shared, unread = 0, 1.0
    physical_parameters = ("pay", "unread")

    def __init__(self, where, after=50):
        super().__init__()
        self.where, self.after = where, after
        self.calls, self.log, self.stage = 0, [], Stage()
        self.array, self.tensor, self.box = np.zeros(1), torch.zeros(()), SimpleNamespace(n=0)
        self.ticks, self.advance = itertools.count(1), _counter()

    def step(self, state, action, random):
        t = state["t"] + 1
        return {"t": t}, 0 * t + self.pay + (self.count() >= self.after), t < 0

    def count(self):
        global TALLY
        match self.where:
            case "attribute":
                self.calls += 1
                return self.calls
            case "list":
                self.log.append(1)
                return len(self.log)
            case "object":
                self.stage.number += 1
                return self.stage.number
            case "namespace":
                self.box.n += 1
                return self.box.n
            case "array":
                self.array += 1
                return float(self.array[0])
            case "tensor":
                return self.tensor.add_(1)
            case "class":
                type(self).shared += 1
                return self.shared
            case "global":
                TALLY += 1
                return TALLY
            case "iterator":
                return next(self.ticks)
        return self.advance()


class Rarely(Clock):
    """Costs 9 when a draw from `source` is below `chance`."""

    def __init__(self, source, chance=1e-9):
        super().__init__()
        self.source, self.chance = source, chance
        self.numpy, self.python = np.random.default_rng(1), python_random.Random(1)

    def step(self, state, action, random):
        state, reward, ended = super().step(state, action, random)
        draw = {
            "numpy": np.random.rand,
            "python": python_random.random,
            "torch": lambda: float(torch.rand(())),
            "own_numpy": self.numpy.random,
            "own_python": self.python.random,
            "new_numpy": lambda: np.random.default_rng().random(),
            "system": lambda: 1 + os.urandom(1)[0],
            "clock": lambda: time.time(),
            "file": lambda: 1 - Path("push").exists(),
        }[self.source]()
        return state, reward - (9 if draw < self.chance else 0), ended


class Terrain(Clock):
    def __init__(self):
        super().__init__(pay=float(torch.rand(())) + np.random.rand() + python_random.random())


class Overruns(Clock):
    """Looks its reward up in a table of 20 rows, by the step count."""

    def __init__(self, how="index"):
        super().__init__(max_steps=99)
        self.how, self.table = how, torch.linspace(0, 1, 160).view(20, 8)

    def step(self, state, action, random):
        state, _, ended = super().step(state, action, random)
        row = state["t"].long()
        if self.how == "index":
            found = self.table[row]
        elif self.how == "negative":
            found = self.table[-1 - row]
        elif self.how == "select":
            found = self.table.index_select(0, row)
        elif self.how == "gather":
            found = self.table.gather(0, row[:, None].expand(-1, 8))
        elif self.how == "take":
            found = self.table.take(8 * row)[:, None]
        elif self.how == "embedding":
            found = torch.nn.functional.embedding(row, self.table)
        else:
            found = row.new_zeros(len(row), 20).scatter(1, row[:, None], 1)
        return state, found.sum(1), ended


class Saturates(Clock):
    def observe(self, state):
        x = torch.linspace(7, 12, len(state["t"]), device=state["t"].device)
        return (1 - (x + 0 * state["t"]).tanh() ** 2).sqrt()[:, None]


class Outgrows(Clock):
    """Counts in steps of `by`, from a start of the type `first`, and pays the count."""

    def __init__(self, first, then, by):
        super().__init__()
        self.first, self.by = getattr(torch, first), torch.tensor([by], dtype=getattr(torch, then))

    def start(self, random):
        state = super().start(random)
        return state | {"count": (state["t"] + 1).to(self.first)}

    def step(self, state, action, random):
        clock, _, ended = super().step(state, action, random)
        count = state["count"] + self.by
        return clock | {"count": count}, (count - 1) / self.by, ended


class Lazy(Clock):
    """Makes a constant on first use."""

    gain = None

    def observe(self, state):
        if self.gain is None:
            self.gain = torch.ones(1, device=state["t"].device)
        return self.gain * super().observe(state)
