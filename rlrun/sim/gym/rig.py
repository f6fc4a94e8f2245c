"""An environment whose wrappers can be watched, and called, one stage at a time.

A stage is the bare env, a wrapper of its registration, or an entry of the config.
"""

import contextlib
import copy
import io
import itertools
import pickle
import random
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cloudpickle
import gymnasium
import numpy as np

from rlrun.core.generators import ALL_GENERATORS, seed_generators
from rlrun.sim.blame import FAILURES, pass_on_stop
from rlrun.sim.gym.attributes import OwnGenerators
from rlrun.sim.gym.factory import GymFactory
from rlrun.sim.gym.layers import close_env, layers_of
from rlrun.sim.gym.masks import made_legal
from rlrun.sim.hangs import Calls
from rlrun.variables.shared import SharedVariables

_FEWEST_STEPS = 4


@dataclass
class Conduct:
    """What one stage was seen to do."""

    changes: set[str] = field(default_factory=set)  # of "observations", "actions" and "rewards"
    repeats_actions: bool = False
    skips_resets: bool = False
    remembers: bool = False  # its observations or actions depend on earlier episodes
    is_systematic: bool = False  # a train wrapper changes them in the same way under every seed

    @property
    def transforms(self) -> bool:
        return bool(self.changes - {"rewards"})


@dataclass
class Call:
    method: str
    argument: Any  # the action, or the options of a reset
    result: tuple[Any, ...] = ()  # without the info
    beneath: list["Call"] = field(default_factory=list)

    @property
    def is_last(self) -> bool:
        return any(self.result[2:])


class _Derailed(Exception):
    """A stage made another call than it did in the recording."""


class Spy:
    """Sees, and can replace, what passes through the top of one stage."""

    def __init__(self, env: Any, beneath: "Spy | None") -> None:
        self.env, self.beneath = env, beneath
        self.conduct = Conduct()
        self.calls: list[Call] = []
        self.tape: Iterator[Call] | None = None
        self._observation: Any = None
        self._last_seen: tuple[Any, Any] = (None, None)  # the stage's real observation and info
        self._methods = {"step": env.step, "reset": env.reset}
        self._is_inside = self._is_over = False
        vars(env).update(step=self.step, reset=self.reset)

    def step(self, action: Any, *more: Any, **options: Any) -> Any:
        if self._is_inside:  # the env calls itself
            return self._methods["step"](action, *more, **options)
        return self.call("step", action)

    def reset(self, *arguments: Any, **options: Any) -> Any:
        if self._is_inside:
            return self._methods["reset"](*arguments, **options)
        return self.call("reset", dict(zip(("seed", "options"), arguments, strict=False)) | options)

    def call(self, method: str, argument: Any) -> Any:
        call = Call(method, copy.deepcopy(argument))
        earlier = len(self.beneath.calls) if self.beneath else 0
        taped = next(self.tape, None) if self.tape else None
        if self.tape and (taped is None or taped.method != method):
            raise _Derailed
        # A tape may outlast the real episode, which must not be stepped beyond its end.
        is_past_end = taped and method == "step" and self._is_over
        *result, info = ({},) if is_past_end else self._enter(method, argument)
        result = list(copy.deepcopy(taped.result)) if taped else result
        call.result = tuple(copy.deepcopy(result))
        self._observation = call.result[0]
        self.calls.append(call)
        if self.beneath and not taped:
            call.beneath = self.beneath.calls[earlier:]
            self._note(call, self.beneath._observation)
        return *result, info

    def made_legal(self, action: Any) -> Any:
        return made_legal(action, self.env, *self._last_seen)

    def _enter(self, method: str, argument: Any) -> Any:
        function, self._is_inside = self._methods[method], True
        if method == "step" and not self.beneath:  # a tape may have misled the stages above
            argument = self.made_legal(argument)
        try:
            result = function(argument) if method == "step" else function(**argument)
        finally:
            self._is_inside = False
        self._is_over = method == "step" and any(result[2:4])
        self._last_seen = (result[0], result[-1])
        return result

    def _note(self, call: Call, given: Any) -> None:
        conduct, methods = self.conduct, [each.method for each in call.beneath]
        if not is_close(call.result[0], given):
            conduct.changes.add("observations")
        if call.method == "reset":
            conduct.skips_resets |= "reset" not in methods
            return
        steps = [each for each in call.beneath if each.method == "step"]
        conduct.repeats_actions |= len(steps) > 1
        if not all(is_close(call.argument, each.argument) for each in steps):
            conduct.changes.add("actions")
        if not is_close(call.result[1], sum(flat(each.result[1]) for each in steps)):
            conduct.changes.add("rewards")


class Rig:
    """A new env with a spy on each stage."""

    def __init__(self, factory: GymFactory, shared: SharedVariables, call: Calls) -> None:
        self._call, self._shared = call, shared
        self.spies: list[Spy] = []
        seed_generators(ALL_GENERATORS, 0)
        shared.seed_generators(0)
        for layer in layers_of(call(factory.make_registered)):
            self._add(layer)
        for wrapping in (*factory.wrappers, *factory.train_wrappers):
            self._add(call(wrapping, self.spies[-1].env))
        self.env = self.spies[-1].env
        self.first_train_stage = len(self.spies) - len(factory.train_wrappers)
        self._own_generators = OwnGenerators(self.env)

    def close(self) -> None:
        self._call(close_env, self.env)

    def wander(self, seed: int, steps: int, seconds: float, keeps_calls: bool) -> None:
        """Play random actions. If the env refuses one, start another episode."""
        top, actions = self.spies[-1], copy.deepcopy(self.env.action_space)
        actions.seed(seed)
        seeds, deadline, is_over = itertools.count(seed), time.perf_counter() + seconds, True
        for step in range(steps):
            if step >= _FEWEST_STEPS and time.perf_counter() > deadline:
                break
            if is_over:
                self._play(top, "reset", {"seed": next(seeds)})
            try:
                is_over = self._play(top, "step", top.made_legal(actions.sample())).is_last
            except FAILURES as error:
                pass_on_stop(error)
                is_over = True
            for spy in () if keeps_calls else self.spies:
                spy.calls = []

    def repeat(
        self, stage: int, calls: Sequence[Call], is_taped: bool, shift: int = 0
    ) -> list[Call]:
        """Make these calls of one stage again, with `shift` added to their seeds.

        If `is_taped`, the stage beneath answers as it did the first time.
        """
        spy, repeated = self.spies[stage], []
        try:
            for call in calls:
                if is_taped and spy.beneath:
                    spy.beneath.tape = iter(call.beneath)
                argument = copy.deepcopy(call.argument)
                if call.method == "reset" and argument.get("seed") is not None:
                    argument["seed"] += shift
                repeated.append(self._play(spy, call.method, argument))
        except FAILURES as error:  # what came before it can still be compared
            pass_on_stop(error)
        finally:
            if spy.beneath:
                spy.beneath.tape = None
        return repeated

    def _add(self, env: Any) -> None:
        self.spies.append(Spy(env, self.spies[-1] if self.spies else None))

    def _play(self, spy: Spy, method: str, argument: Any) -> Call:
        if method == "reset" and argument.get("seed") is not None:
            seed_generators(ALL_GENERATORS, argument["seed"])
            self._shared.seed_generators(argument["seed"])
            self._own_generators.seed(argument["seed"])
        self._call(spy.call, method, argument)
        return spy.calls[-1]


class StageState(NamedTuple):
    pickled: bytes | None  # all that its layers hold but their random generators, if it can be told
    rewind: Callable[[], None]  # puts those generators back to where they are now


def stage_state(spy: Spy) -> StageState:
    assert spy.beneath
    layers = layers_of(spy.env)[len(layers_of(spy.beneath.env)) :]
    file, pickled = io.BytesIO(), None
    pickler = _StagePickler(file)
    with contextlib.suppress(pickle.PicklingError, TypeError):
        pickler.dump([vars(layer) for layer in layers])
        pickled = file.getvalue()
    return StageState(pickled, pickler.rewinds.close)


class _StagePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.rewinds = contextlib.ExitStack()

    def persistent_id(self, value: Any) -> str | None:
        torch = sys.modules.get("torch")
        if isinstance(value, np.random.Generator):
            self.rewinds.callback(setattr, value.bit_generator, "state", value.bit_generator.state)
        elif type(value) is random.Random:
            self.rewinds.callback(value.setstate, value.getstate())
        elif isinstance(value, (np.random.RandomState, torch.Generator if torch else ())):
            self.rewinds.callback(value.set_state, value.get_state())
        elif not isinstance(value, gymnasium.Env | Spy):
            return None
        return "left out"


def flat(value: Any) -> np.ndarray:
    if isinstance(value, Mapping):
        return flat([value[key] for key in sorted(value, key=str)])
    if isinstance(value, list | tuple):
        return np.concatenate([np.zeros(0), *map(flat, value)])
    if isinstance(value, str):
        return np.frombuffer(value.encode(), np.uint8).astype(float)
    try:
        return np.asarray(value, float).ravel()
    except (TypeError, ValueError):  # an object that some wrapper turns into numbers
        return np.zeros(0)


def is_equal(first: Any, second: Any) -> bool:
    return np.array_equal(flat(first), flat(second), equal_nan=True)


def is_close(first: Any, second: Any) -> bool:
    """Equal but for a cast to float32."""
    first, second = flat(first), flat(second)
    return first.shape == second.shape and np.allclose(first, second, 2e-7, 0, equal_nan=True)
