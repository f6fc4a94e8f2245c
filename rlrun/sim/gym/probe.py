"""Finds out by experiment what an environment and each of its wrappers do.

The "opening" is a recording of a new env's first steps. To judge one stage by itself,
it is called as in the opening, and the stage beneath answers from that recording, its "tape".
"""

import contextlib
import itertools
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np

from rlrun.core.generators import preserving_generators
from rlrun.core.signals import outlive_job_signals
from rlrun.errors import RunError
from rlrun.sim.blame import FAILURES, pass_on_stop
from rlrun.sim.gym.attributes import attribute_fingerprints
from rlrun.sim.gym.factory import GymFactory, unpickle_user_code
from rlrun.sim.gym.layers import layers_of
from rlrun.sim.gym.rig import Call, Conduct, Rig, Spy, flat, is_close, is_equal, stage_state
from rlrun.sim.gym.state import LastingState
from rlrun.sim.hangs import watching_calls
from rlrun.variables.reach import Reach, is_trusted
from rlrun.variables.shared import SharedVariables

_OPENING_STEPS = 32
_OPENING_SECONDS = 0.25
_WEARING_STEPS = 64
# A wrapper that changes observations or actions may adapt only now and then.
_WEARING_STEPS_IF_ADAPTIVE = 3000
_WEARING_SECONDS = 1.0
_SEED_SHIFTS = (100, 200, 300, 400)
# A change that is this many times as large as its variation with the seed is no noise.
_SYSTEMATIC = 3.0
_STATISTIC = re.compile(r"(?i)[._]rms|\.(_|obs\w*|running_)?(mean|mu|var|std)$")
_NOTICEABLE, _SAME_SIGNAL = 1e-3, 0.95


@dataclass
class Findings:
    stages: dict[int, Conduct] = field(default_factory=dict)
    is_repeatable: bool = True
    depends_on_history: bool = False  # the same seed gives the bare env another episode later
    normalizes_itself: bool = False  # it scales its observations by what it has seen before
    observations: list[Any] = field(default_factory=list)  # of the opening
    shared_changes: list[str] = field(default_factory=list)
    unsavable: str = ""  # why its lasting state could not go into a checkpoint


def probe(factory: GymFactory, shared: SharedVariables, timeout: float) -> Findings:
    """If the env fails, returns what was found so far. The run itself will report the fault."""
    findings = Findings()
    with preserving_generators(), watching_calls(timeout, "while it was tried") as call:

        @contextlib.contextmanager
        def new_rig() -> Iterator[Rig]:
            with shared.set_aside(), contextlib.closing(Rig(factory, shared, call)) as rig:
                yield rig

        try:
            _investigate(new_rig, shared, findings)
        except FAILURES as error:
            pass_on_stop(error)
    return findings


def _investigate(
    new_rig: Callable[[], AbstractContextManager[Rig]], shared: SharedVariables, findings: Findings
) -> None:
    with new_rig() as rig:
        findings.stages = {stage: spy.conduct for stage, spy in enumerate(rig.spies)}
        rewinds = [stage_state(spy).rewind for spy in rig.spies[1:]]
        rig.wander(0, _OPENING_STEPS, _OPENING_SECONDS, keeps_calls=True)
        openings = [list(spy.calls) for spy in rig.spies]
        findings.observations = [call.result[0] for call in openings[-1]]
        findings.shared_changes = list(shared.changes())
        remembering = _judge_stages(rig, openings, rewinds)
        try:
            LastingState(rig.env).save()
        except TypeError as error:
            findings.unsavable = f"The env cannot be saved: {error}."
    with new_rig() as rig:
        findings.is_repeatable = _repeats(rig, -1, openings[-1])
        findings.depends_on_history = findings.is_repeatable and _moves_on(rig, openings[0])
    if findings.depends_on_history:
        findings.normalizes_itself = _normalizes_itself(new_rig, shared, openings[0])
    if remembering and not findings.is_repeatable:
        with new_rig() as rig:  # one that differs even when new is random, and has no memory
            remembering = [
                stage
                for stage in remembering
                if _acts_alike(openings[stage], rig.repeat(stage, openings[stage], is_taped=True))
            ]
    for stage in remembering:
        findings.stages[stage].remembers = True


def _judge_stages(
    rig: Rig, openings: Sequence[Sequence[Call]], rewinds: Sequence[Callable[[], None]]
) -> list[int]:
    """Use the wrappers for a while, and return those that then act differently than when new."""
    wrappers = dict(list(enumerate(rig.spies))[1:])
    when_new = {stage: stage_state(spy).pickled for stage, spy in wrappers.items()}
    env_when_new = attribute_fingerprints(rig.spies[0].env)
    if any(spy.conduct.transforms or not is_trusted(type(spy.env)) for spy in wrappers.values()):
        may_adapt = any(map(_may_adapt, wrappers.values()))
        steps = _WEARING_STEPS_IF_ADAPTIVE if may_adapt else _WEARING_STEPS
        rig.wander(1000, steps, _WEARING_SECONDS, keeps_calls=False)
    remembering = []
    for stage, spy in wrappers.items():
        if not spy.conduct.transforms:
            continue
        opening = openings[stage]
        rewinds[stage - 1]()  # noise from a generator of its own is no memory
        again = rig.repeat(stage, opening, is_taped=True)
        if _begins_anew(again) and not _acts_alike(opening, again):
            # It may only show what the env remembers, such as its level.
            is_unchanged = when_new[stage] and stage_state(spy).pickled == when_new[stage]
            has_moved = attribute_fingerprints(rig.spies[0].env) != env_when_new
            if not (is_unchanged and (has_moved or not _repeats(rig, 0, openings[0]))):
                remembering.append(stage)
        if stage >= rig.first_train_stage:
            others = [rig.repeat(stage, opening, is_taped=True, shift=n) for n in _SEED_SHIFTS]
            spy.conduct.is_systematic = _is_systematic(opening, others)
    return remembering


def _repeats(rig: Rig, stage: int, opening: Sequence[Call]) -> bool:
    pairs = zip(opening, rig.repeat(stage, opening, is_taped=False), strict=False)
    return all(is_equal(old.result, new.result) for old, new in pairs)


def _moves_on(rig: Rig, opening: Sequence[Call]) -> bool:
    """Whether the bare env plays the same seed and actions differently the second time."""
    reset, *rest = opening
    episode = [reset, *itertools.takewhile(lambda call: call.method == "step", rest)]
    is_seeded = reset.argument.get("seed") is not None
    return is_seeded and not _repeats(rig, 0, rig.repeat(0, episode, is_taped=False))


def _normalizes_itself(
    new_rig: Callable[[], AbstractContextManager[Rig]],
    shared: SharedVariables,
    opening: Sequence[Call],
) -> bool:
    """Whether two envs with equally long, but different, pasts show one episode in two ways.

    A curriculum goes by the length of the past, or changes more than the scale and the offset.
    """
    views, rewards, attributes = [], [], []
    for past in (1000, 2000):
        with new_rig() as rig:
            for shift in _SEED_SHIFTS:
                rig.repeat(0, opening, is_taped=False, shift=past + shift)
            calls = rig.repeat(0, opening, is_taped=False)
            attributes.append(attribute_fingerprints(rig.spies[0].env) | shared.changes())
        views.append(np.array([flat(call.result[0]) for call in calls]))
        rewards.append(flat([call.result[1:2] for call in calls]))
    # Other physics, such as another mass, shows only after the first step.
    if views[0].shape != views[1].shape or is_equal(views[0][0], views[1][0]):
        return False
    first, second = (view - view.mean(0) for view in views)
    with np.errstate(all="ignore"):  # a constant value gives NaN, and so does not count
        scales = first.std(0) / second.std(0)
        correlations = (first * second).mean(0) / (first.std(0) * second.std(0))
        offsets = (views[0] - views[1]).mean(0) / np.where(first.any(0), first.std(0), np.nan)
    is_changed = np.abs(scales - 1) > _NOTICEABLE
    # Other rewards, or just an offset, may also come from a curriculum or from a sensor's drift.
    kept = (name for name, x in attributes[0].items() if x is None or x != attributes[1].get(name))
    if any(map(_STATISTIC.search, kept)):
        is_changed |= np.abs(offsets) > _NOTICEABLE
    elif not is_equal(*rewards):
        return False
    return bool(is_changed.any() and (correlations[is_changed] > _SAME_SIGNAL).all())


def _may_adapt(spy: Spy) -> bool:
    is_of_the_kind = isinstance(spy.env, gymnasium.ObservationWrapper | gymnasium.ActionWrapper)
    return (is_of_the_kind or spy.conduct.transforms) and not Reach([spy.env]).is_stock


def _outputs(call: Call) -> np.ndarray:
    """What a stage passed up and down. Frame skips leave stale frames in a last observation."""
    actions = [each.argument for each in call.beneath if each.method == "step"]
    return flat([() if call.is_last else call.result[0], actions if call.method == "step" else ()])


def _inputs(call: Call) -> np.ndarray:
    """What `_outputs` would be if the stage changed nothing."""
    observation = call.beneath[-1].result[0] if call.beneath else call.result[0]
    return flat(
        [() if call.is_last else observation, call.argument if call.method == "step" else ()]
    )


def _begins_anew(calls: Sequence[Call]) -> bool:
    """A stage that ends episodes early, as at a lost life, may go on with its game instead."""
    return any(inner.method == "reset" for first in calls[:1] for inner in first.beneath)


def _acts_alike(first: Sequence[Call], second: Sequence[Call]) -> bool:
    return all(map(is_equal, map(_outputs, first), map(_outputs, second)))


def _is_systematic(opening: Sequence[Call], others: Sequence[Sequence[Call]]) -> bool:
    outputs = list(map(_outputs, opening))

    def distance(values: Iterator[np.ndarray]) -> float:
        return sum(
            float(np.abs(ours - theirs).sum()) if ours.shape == theirs.shape else np.inf
            for ours, theirs in zip(outputs, values, strict=False)
            if not is_close(ours, theirs)
        )

    variation = max(distance(map(_outputs, other)) for other in others)
    return distance(map(_inputs, opening)) > _SYSTEMATIC * variation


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
