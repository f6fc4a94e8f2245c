"""Finds out by experiment what an environment and each of its wrappers do.

A stage is the bare env, a wrapper of its registration, or an entry of the config. To judge one by
itself, it is called as in a recorded opening, and the stage beneath answers as it did then.
"""

import contextlib
import copy
import io
import itertools
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import gymnasium
import numpy as np

from rlrun.errors import RunError
from rlrun.signals import outlive_job_signals
from rlrun.sim.blame import FAILURES, pass_on_stop
from rlrun.sim.generators import ALL_GENERATORS, preserving_generators, seed_generators
from rlrun.sim.gym_factory import GymFactory, layers_of, unpickle_user_code
from rlrun.sim.gym_state import LastingState, attribute_fingerprints
from rlrun.sim.hangs import Calls, watching_calls
from rlrun.sim.reach import Reach, is_trusted
from rlrun.sim.shared_variables import SharedVariables

_OPENING_STEPS = 32
_FEWEST_STEPS = 4
_OPENING_SECONDS = 0.25
# A wrapper that changes observations or actions may adapt only now and then.
_WEARING_STEPS = {"usual": 64, "adaptive": 3000}
_WEARING_SECONDS = 1.0
_OTHER_SEEDS = 4
# A change that is this many times as large as its variation with the seed is no noise.
_SYSTEMATIC = 3.0


@dataclass
class Conduct:
    """What one stage was seen to do."""

    changes: set[str] = field(default_factory=set)  # of "observations", "actions" and "rewards"
    repeats_actions: bool = False
    skips_resets: bool = False
    remembers: bool = False  # its observations or actions depend on earlier episodes
    is_systematic: bool = False  # it changes them in the same way under every seed

    @property
    def transforms(self) -> bool:
        return bool(self.changes - {"rewards"})


@dataclass
class Findings:
    stages: dict[int, Conduct] = field(default_factory=dict)
    is_repeatable: bool = True
    observations: list[Any] = field(default_factory=list)  # of the opening
    shared_changes: list[str] = field(default_factory=list)
    unsavable: str = ""  # why its lasting state could not go into a checkpoint


@dataclass
class _Call:
    method: str
    argument: Any  # the action, or the options of a reset
    result: tuple[Any, ...] = ()  # without the info
    beneath: list["_Call"] = field(default_factory=list)

    @property
    def is_last(self) -> bool:
        return any(self.result[2:])


class _Derailed(Exception):
    """A stage made another call than it did in the recording."""


class _Spy:
    """Sees, and can replace, what passes through the top of one stage."""

    def __init__(self, env: Any, beneath: "_Spy | None") -> None:
        self.env, self.beneath = env, beneath
        self.conduct = Conduct()
        self.calls: list[_Call] = []
        self.tape: Iterator[_Call] | None = None
        self._observation: Any = None
        self._methods = {"step": env.step, "reset": env.reset}
        self._is_inside = self._is_over = False
        vars(env).update(step=self.step, reset=self.reset)

    def step(self, action: Any) -> Any:
        return self.call("step", action)

    def reset(self, **options: Any) -> Any:
        return self.call("reset", options)

    def call(self, method: str, argument: Any) -> Any:
        if self._is_inside:  # the env calls itself
            return self._forward(method, argument)
        call = _Call(method, copy.deepcopy(argument))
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

    def _enter(self, method: str, argument: Any) -> Any:
        self._is_inside = True
        try:
            result = self._forward(method, argument)
        finally:
            self._is_inside = False
        self._is_over = method == "step" and any(result[2:4])
        return result

    def _forward(self, method: str, argument: Any) -> Any:
        function = self._methods[method]
        return function(argument) if method == "step" else function(**argument)

    def _note(self, call: _Call, given: Any) -> None:
        conduct, methods = self.conduct, [each.method for each in call.beneath]
        if not _is_close(call.result[0], given):
            conduct.changes.add("observations")
        if call.method == "reset":
            conduct.skips_resets |= "reset" not in methods
            return
        steps = [each for each in call.beneath if each.method == "step"]
        conduct.repeats_actions |= len(steps) > 1
        if not all(_is_close(call.argument, each.argument) for each in steps):
            conduct.changes.add("actions")
        if not _is_close(call.result[1], sum(_flat(each.result[1]) for each in steps)):
            conduct.changes.add("rewards")


class _Rig:
    """A new env with a spy on each stage."""

    def __init__(self, factory: GymFactory, call: Calls) -> None:
        self._call = call
        self.spies: list[_Spy] = []
        seed_generators(ALL_GENERATORS, 0)
        for layer in layers_of(call(factory.make_registered)):
            self._add(layer)
        for wrapping in (*factory.wrappers, *factory.train_wrappers):
            self._add(call(wrapping, self.spies[-1].env))
        self.env = self.spies[-1].env

    def close(self) -> None:
        self._call(self.env.close)

    def wander(self, seed: int, steps: int, seconds: float, keeps_calls: bool) -> None:
        """Random actions. An env may well refuse one, and then starts another episode."""
        top, actions = self.spies[-1], copy.deepcopy(self.env.action_space)
        actions.seed(seed)
        seeds, deadline, is_over = itertools.count(seed), time.perf_counter() + seconds, True
        for step in range(steps):
            if step >= _FEWEST_STEPS and time.perf_counter() > deadline:
                break
            if is_over:
                self._play(top, "reset", {"seed": next(seeds)})
            try:
                is_over = self._play(top, "step", actions.sample()).is_last
            except FAILURES as error:
                pass_on_stop(error)
                is_over = True
            for spy in () if keeps_calls else self.spies:
                spy.calls = []

    def repeat(
        self, stage: int, calls: Sequence[_Call], is_taped: bool, shift: int = 0
    ) -> list[_Call]:
        """Make these calls of one stage again, with `shift` added to their seeds."""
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
        self.spies.append(_Spy(env, self.spies[-1] if self.spies else None))

    def _play(self, spy: _Spy, method: str, argument: Any) -> _Call:
        if method == "reset" and argument.get("seed") is not None:
            seed_generators(ALL_GENERATORS, argument["seed"])
        self._call(spy.call, method, argument)
        return spy.calls[-1]


def probe(factory: GymFactory, shared: SharedVariables, timeout: float) -> Findings:
    """If the env fails, what was found until then. The run itself will report the fault in full."""
    findings = Findings()
    with preserving_generators(), watching_calls(timeout, "while it was tried") as call:

        @contextlib.contextmanager
        def new_rig() -> Iterator[_Rig]:
            with shared.set_aside(), contextlib.closing(_Rig(factory, call)) as rig:
                yield rig

        try:
            _investigate(new_rig, shared, findings)
        except FAILURES as error:
            pass_on_stop(error)
    return findings


def _investigate(
    new_rig: Callable[[], AbstractContextManager[_Rig]], shared: SharedVariables, findings: Findings
) -> None:
    with new_rig() as rig:
        findings.stages = {stage: spy.conduct for stage, spy in enumerate(rig.spies)}
        rig.wander(0, _OPENING_STEPS, _OPENING_SECONDS, keeps_calls=True)
        openings = [list(spy.calls) for spy in rig.spies]
        findings.observations = [call.result[0] for call in openings[-1]]
        findings.shared_changes = list(shared.changes())
        remembering = _judge_stages(rig, openings)
        try:
            LastingState(rig.env).save()
        except TypeError as error:
            findings.unsavable = f"The env cannot be saved: {error}."
    with new_rig() as rig:
        again = rig.repeat(-1, openings[-1], is_taped=False)
        pairs = zip(openings[-1], again, strict=False)
        findings.is_repeatable = all(_is_equal(old.result, new.result) for old, new in pairs)
    if remembering and not findings.is_repeatable:
        with new_rig() as rig:  # one that differs even when new is random, and has no memory
            remembering = [
                stage
                for stage in remembering
                if _acts_alike(openings[stage], rig.repeat(stage, openings[stage], is_taped=True))
            ]
    for stage in remembering:
        findings.stages[stage].remembers = True


def _judge_stages(rig: _Rig, openings: Sequence[Sequence[_Call]]) -> list[int]:
    """Wear the wrappers in, and return those that then act otherwise than when they were new."""
    wrappers = dict(list(enumerate(rig.spies))[1:])
    when_new = {stage: _pickled(spy) for stage, spy in wrappers.items()}
    env_when_new = attribute_fingerprints(rig.spies[0].env)
    if any(spy.conduct.transforms or not is_trusted(type(spy.env)) for spy in wrappers.values()):
        kind = "adaptive" if any(map(_may_adapt, wrappers.values())) else "usual"
        rig.wander(1000, _WEARING_STEPS[kind], _WEARING_SECONDS, keeps_calls=False)
    remembering = []
    for stage, spy in wrappers.items():
        if not spy.conduct.transforms:
            continue
        opening = openings[stage]
        if not _acts_alike(opening, rig.repeat(stage, opening, is_taped=True)):
            # It may only show what the env remembers, such as its level.
            env_remembers = attribute_fingerprints(rig.spies[0].env) != env_when_new
            if not env_remembers or when_new[stage] is None or _pickled(spy) != when_new[stage]:
                remembering.append(stage)
        others = [rig.repeat(stage, opening, True, 100 * (1 + n)) for n in range(_OTHER_SEEDS)]
        spy.conduct.is_systematic = _is_systematic(opening, others)
    return remembering


def _may_adapt(spy: _Spy) -> bool:
    is_of_the_kind = isinstance(spy.env, gymnasium.ObservationWrapper | gymnasium.ActionWrapper)
    return (is_of_the_kind or spy.conduct.transforms) and not Reach([spy.env]).is_stock


def _outputs(call: _Call) -> np.ndarray:
    """What a stage passed up and down. Frame skips leave stale frames in a last observation."""
    actions = [each.argument for each in call.beneath if each.method == "step"]
    return _flat([() if call.is_last else call.result[0], actions if call.method == "step" else ()])


def _inputs(call: _Call) -> np.ndarray:
    """What `_outputs` would be if the stage changed nothing."""
    observation = call.beneath[-1].result[0] if call.beneath else call.result[0]
    return _flat(
        [() if call.is_last else observation, call.argument if call.method == "step" else ()]
    )


def _acts_alike(first: Sequence[_Call], second: Sequence[_Call]) -> bool:
    return all(map(_is_equal, map(_outputs, first), map(_outputs, second)))


def _is_systematic(opening: Sequence[_Call], others: Sequence[Sequence[_Call]]) -> bool:
    outputs = list(map(_outputs, opening))

    def distance(values: Iterator[np.ndarray]) -> float:
        return sum(
            float(np.abs(ours - theirs).sum()) if ours.shape == theirs.shape else np.inf
            for ours, theirs in zip(outputs, values, strict=False)
            if not _is_close(ours, theirs)
        )

    variation = max(distance(map(_outputs, other)) for other in others)
    return distance(map(_inputs, opening)) > _SYSTEMATIC * variation


def _pickled(spy: _Spy) -> bytes | None:
    """All that the layers of a stage hold, if it can be told."""
    assert spy.beneath
    layers = layers_of(spy.env)[len(layers_of(spy.beneath.env)) :]
    file = io.BytesIO()
    with contextlib.suppress(pickle.PicklingError, TypeError):
        _WithoutEnvs(file).dump([vars(layer) for layer in layers])
        return file.getvalue()
    return None


class _WithoutEnvs(cloudpickle.Pickler):  # type: ignore[misc]
    def persistent_id(self, value: Any) -> str | None:
        return "" if isinstance(value, gymnasium.Env | _Spy) else None


def _flat(value: Any) -> np.ndarray:
    if isinstance(value, Mapping):
        return _flat([value[key] for key in sorted(value, key=str)])
    if isinstance(value, list | tuple):
        return np.concatenate([np.zeros(0), *map(_flat, value)])
    if isinstance(value, str):
        return np.frombuffer(value.encode(), np.uint8).astype(float)
    try:
        return np.asarray(value, float).ravel()
    except (TypeError, ValueError):  # an object that some wrapper turns into numbers
        return np.zeros(0)


def _is_equal(first: Any, second: Any) -> bool:
    return np.array_equal(_flat(first), _flat(second), equal_nan=True)


def _is_close(first: Any, second: Any) -> bool:
    """Equal but for a cast to float32."""
    first, second = _flat(first), _flat(second)
    return first.shape == second.shape and np.allclose(first, second, 2e-7, 0, equal_nan=True)


def serve() -> None:
    """Probe for the parent process, which must survive whatever the env does."""
    outlive_job_signals()
    path, module, pickled, timeout, answer = pickle.load(sys.stdin.buffer)
    factory = unpickle_user_code(path, module, pickled)
    factory.load()
    with contextlib.suppress(RunError):
        with watching_calls(timeout, "") as call, contextlib.closing(call(factory)) as env:
            shared = SharedVariables(Reach(layers_of(env)).variables)
        findings = probe(factory, shared, timeout)
        with os.fdopen(answer, "wb") as file:
            pickle.dump(findings, file)
