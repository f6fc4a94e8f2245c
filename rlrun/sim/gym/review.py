"""Checks that all that a score depends on in a Gymnasium env can be delivered with the policy."""

import contextlib
import math
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium import wrappers

from rlrun.core.actions import ActionLayout
from rlrun.core.signals import JOB_SIGNALS, blocking_signals
from rlrun.core.spaces import Leaf, Space
from rlrun.sim.contract import Review
from rlrun.sim.gym.factory import GymFactory
from rlrun.sim.gym.layers import layers_of
from rlrun.sim.gym.live import Lease
from rlrun.sim.gym.probe import Findings, probe
from rlrun.sim.gym.rig import Conduct
from rlrun.sim.gym.source import GymSource, Stack
from rlrun.sim.hangs import Calls

_REGISTRATION, _SCORED, _TRAINING = "the env's registration", "env.wrappers", "env.train_wrappers"

# A robot does without these.
_INERT = (
    gymnasium.RewardWrapper,
    wrappers.NormalizeReward,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.TimeLimit,
    Lease,
)
# These only move values about, so it does not matter whether they were normalized first.
_REARRANGING = (
    wrappers.DelayObservation,
    wrappers.FlattenObservation,
    wrappers.FrameStackObservation,
    wrappers.ReshapeObservation,
    wrappers.TimeAwareObservation,
)
_PATIENCE_WITHOUT_WRAPPERS = 2.0
_MOST_SECONDS_APART = 600.0
# From here on, float32 values are 0.0001 or more apart.
_LARGE_VALUE = 1024.0
_FEWEST_LEVELS = 4
# A bound beyond this is surely a way of writing "none".
_LARGEST_PLAUSIBLE_BOUND = 1e15


@dataclass(frozen=True)
class _Stage:
    target: str
    kwargs: dict[str, Any]
    origin: str
    kinds: tuple[type, ...]  # of its layers
    conduct: Conduct

    def __str__(self) -> str:
        return f"{self.target} in {self.origin}"

    def has(self, *kinds: type) -> bool:
        return any(issubclass(kind, kinds) for kind in self.kinds)

    def has_only(self, *kinds: type) -> bool:
        return bool(self.kinds) and all(issubclass(kind, kinds) for kind in self.kinds)

    @property
    def changes_observations(self) -> bool:
        return "observations" in self.conduct.changes or self.has(gymnasium.ObservationWrapper)

    @property
    def is_part_of_controller(self) -> bool:
        """True in doubt: a wrapper that seems to do nothing may clip a rare value."""
        conduct = self.conduct
        if self.origin == _TRAINING:
            return False
        if conduct.transforms or conduct.repeats_actions:
            return True
        if self.has(gymnasium.ObservationWrapper, gymnasium.ActionWrapper):
            return True
        return not (self.has_only(*_INERT) or conduct.changes or conduct.skips_resets)


def review_env(
    source: GymSource, is_for_training: bool, normalized_at: int | None = None
) -> Review:
    """`normalized_at` is the place in the wrappers from which a normalizer was taken over."""
    stack = source.training if is_for_training else source.scored
    factory, review = stack.factory, Review()
    if not (is_for_training or stack.is_wrapped):
        return review
    findings = _findings(source, stack)
    with source.trial_env(factory.make_registered, "while it was made") as made:
        stages = _stages(factory, findings, *made)
    for stage in stages:
        _judge_wrapper(stage, review)
    configured = [stage for stage in stages if stage.origin != _REGISTRATION]
    for stage in configured[normalized_at:] if normalized_at is not None else ():
        if stage.changes_observations and not stage.has_only(*_REARRANGING):
            review.refusals.append(
                f"{stage} works on the output of NormalizeObservation, whose statistics cannot go "
                "with the policy. Remove both: the policy normalizes its observations, and clips "
                "them to 10 standard deviations. Or put that wrapper first."
            )
    review.wrappers = [
        {
            "target": stage.target,
            "kwargs": stage.kwargs,
            "registered": stage.origin == _REGISTRATION,
        }
        for stage in stages
        if stage.is_part_of_controller
    ]
    if is_for_training:
        review.refusals += [findings.unsavable] if findings.unsavable else []
        review.refusals += _lost_in_float32(source.spec.observations, findings.observations)
        _judge_bounds(source.spec.actions, review)
        review.notes += _obstacles_to_repeating(findings)
        if findings.normalizes_itself:
            review.refusals.append(
                "The env scales its observations by what it saw in earlier episodes, and those "
                "statistics cannot go with the policy. Have it give its values unscaled: the "
                "policy normalizes them itself."
            )
        elif findings.depends_on_history:
            review.notes.append(
                "The env's episodes depend on those before them, and each scored episode is the "
                "first of a new env. If it goes through scenarios in turn, scores meet only the "
                "first one: draw them from self.np_random instead."
            )
    return review


def _findings(source: GymSource, stack: Stack) -> Findings:
    factory, config = stack.factory, source.config
    if (stack.is_stock or source.spec.is_single) and not stack.is_wrapped:
        return Findings()
    if source.spec.is_single:  # which is never new, so only what its wrappers did counts
        found = probe(factory, stack.shared, config.timeout)
        return Findings(found.stages, observations=found.observations, unsavable=found.unsavable)
    if config.workers in ("auto", 0):
        return probe(factory, stack.shared, config.timeout)
    # Whoever asks for workers may have an env that crashes. A hang is then the run's to report.
    patience = math.inf if stack.is_wrapped else _PATIENCE_WITHOUT_WRAPPERS
    return _probe_apart(factory, min(config.timeout, patience))


def _probe_apart(factory: GymFactory, timeout: float) -> Findings:
    program = "from rlrun.sim.gym.probe import serve; serve()"
    with tempfile.TemporaryFile() as answer:
        with blocking_signals(JOB_SIGNALS):
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", program],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[answer.fileno()],
            )
        request = (sys.path, factory.module, cloudpickle.dumps(factory), timeout, answer.fileno())
        with process, contextlib.suppress(subprocess.TimeoutExpired):
            try:
                process.communicate(pickle.dumps(request), _MOST_SECONDS_APART)
            finally:
                process.kill()
        answer.seek(0)
        return pickle.loads(pickled) if (pickled := answer.read()) else Findings()


def _stages(factory: GymFactory, findings: Findings, env: Any, call: Calls) -> list[_Stage]:
    """All but the bare env."""
    parts: list[tuple[str, dict[str, Any], str, tuple[type, ...]]] = []
    for layer in layers_of(env)[1:]:
        kind, given = type(layer), getattr(layer, "_saved_kwargs", {})
        kwargs = {name: _as_plain(value) for name, value in given.items() if name != "env"}
        parts.append((f"{kind.__module__}:{kind.__name__}", kwargs, _REGISTRATION, (kind,)))
    for origin, wrappings in ((_SCORED, factory.wrappers), (_TRAINING, factory.train_wrappers)):
        for wrapping in wrappings:
            depth, env = len(layers_of(env)), call(wrapping, env)
            kinds = tuple(map(type, layers_of(env)[depth:]))
            parts.append((wrapping.target, wrapping.kwargs, origin, kinds))
    return [
        _Stage(*part, findings.stages.get(stage, Conduct())) for stage, part in enumerate(parts, 1)
    ]


def _as_plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value if isinstance(value, bool | int | float | str | None) else repr(value)


def _judge_wrapper(stage: _Stage, review: Review) -> None:
    conduct = stage.conduct
    if stage.has(wrappers.NormalizeObservation):
        review.refusals.append(
            f"{stage} applies NormalizeObservation, whose statistics cannot go with the policy. "
            "Take that out, with any clipping of its output: the policy does both by itself."
        )
        review.unsaved.append(stage.target)
    elif conduct.remembers:
        review.refusals.append(
            f"{stage} changes observations or actions by what it kept from earlier episodes, such "
            "as running statistics, and that state cannot go with the policy. Remove it, since "
            "the policy normalizes its own observations, or have its reset() clear that state."
        )
        review.unsaved.append(stage.target)
    elif stage.origin == _TRAINING and (conduct.is_systematic or conduct.repeats_actions):
        review.refusals.append(
            f"{stage} changes what observations or actions mean, but the policy is scored and "
            "delivered without it. Move it to env.wrappers."
        )
    elif stage.origin == _SCORED and conduct.skips_resets:
        is_mixed = conduct.transforms or conduct.repeats_actions
        culprit = "only the part of it that does so" if is_mixed else "it"
        review.notes.append(
            f"{stage} ends episodes that the env goes on with, so a score covers only their first "
            f"part. To score them whole, move {culprit} to env.train_wrappers."
        )
    elif stage.origin == _SCORED and "rewards" in conduct.changes:
        review.notes.append(
            f"{stage} changes rewards. Training uses those, but scores and `best` use the env's "
            "own. If its rewards are the task, register the wrapped env under an id of its own."
        )


def _obstacles_to_repeating(findings: Findings) -> Iterator[str]:
    if not findings.is_repeatable:
        yield (
            "This run cannot be repeated: the same seed and actions gave the environment other "
            "results. Have it draw its random numbers from self.np_random, and keep what it "
            "remembers on `self`."
        )
    if findings.shared_changes:
        yield (
            f"The envs of a process share {', '.join(findings.shared_changes)}. If episodes depend "
            "on that, this run repeats only with the same env.workers=N."
        )


def _lost_in_float32(space: Space, observations: Sequence[Any]) -> Iterator[str]:
    """A small change in a large value, such as a timestamp, would never reach the policy."""
    try:
        rows = [list(map(Leaf.fitted, space.leaves, space.split(x))) for x in observations]
    except ValueError:
        return  # the run reports a misfit, with its env and step
    for leaf, column in zip(space.leaves, zip(*rows, strict=True), strict=False):
        values = np.array(column, float).reshape(len(column), leaf.size)
        if leaf.kind not in ("real", "integer") or not np.isfinite(values).all():
            continue
        size, spread = np.abs(values).max(0), np.ptp(values, axis=0)
        is_rounded = (values != values.astype(np.float32)).any(0)
        is_lost = is_rounded & (spread < _FEWEST_LEVELS * np.spacing(size.astype(np.float32)))
        is_signal = (size >= _LARGE_VALUE) & (spread > 1000 * np.spacing(size))
        for index in np.flatnonzero(is_lost & is_signal)[:1]:
            name = f"observation '{leaf.name}'" if leaf.path else "observation"
            yield (
                f"The {name}[{index}] varies by {spread[index]:.3g} around {size[index]:.6g}, "
                "which the policy's float32 cannot tell apart. Subtract a constant from it, or "
                "leave it out, in the env or in env.wrappers."
            )


def _judge_bounds(actions: Space, review: Review) -> None:
    """A bound of 1e8 or more may stand for "none", or be meant."""
    layout = ActionLayout(actions)
    bounds = zip(layout.low.tolist(), layout.high.tolist(), layout.centre.tolist(), strict=True)
    for (low, high, centre), is_bounded in zip(bounds, layout.bounded.tolist(), strict=True):
        if is_bounded:
            continue
        fix = "Scale it to -1..1 in the env, or with gymnasium.wrappers:RescaleAction."
        if np.spacing(np.float32(abs(centre))) >= 1 / _FEWEST_LEVELS:
            review.refusals.append(
                f"An action from {low:g} to {high:g} would never leave {centre:g}. {fix}"
            )
            return
        if max(abs(low), abs(high)) < _LARGEST_PLAUSIBLE_BOUND:
            review.notes.append(
                f"An action from {low:g} to {high:g} counts as one without limits, and is explored "
                f"in steps of 1 around {centre:g}. Is that range meant? {fix}"
            )
            return
