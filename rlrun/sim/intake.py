"""Opens a simulator for a run, and refuses one whose policy could not be delivered as scored."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rlrun.config.env import GymConfig, WrapperConfig
from rlrun.config.parse import changed
from rlrun.config.schema import Config
from rlrun.errors import UsageError
from rlrun.sim.contract import Review
from rlrun.sim.gym.unsaved import explain_unsaved
from rlrun.sim.simulator import Simulator, gym_simulator, open_simulator

_WRAPPER_KEYS = ("wrappers", "train_wrappers")


class Intake(NamedTuple):
    config: Config  # as the run is to store it
    simulator: Simulator
    review: Review


def take_in(config: Config) -> Intake:
    """Prepare a new run: pin its env's version, and let the policy replace any normalizer."""
    if not isinstance(config.env, GymConfig):
        return Intake(config, open_simulator(config.env), Review())
    from rlrun.sim.gym.review import review_env
    from rlrun.sim.gym.source import GymSource

    normalizers = [
        is_normalizer
        for key in _WRAPPER_KEYS
        for is_normalizer in _are_normalizers(key, getattr(config.env, key))
    ]
    normalized_at = normalizers.index(True) if any(normalizers) else None
    if normalized_at is not None:
        config = changed(without_normalizers(config), {"policy.normalize_obs": True})
    assert isinstance(config.env, GymConfig)
    source = GymSource(config.env)
    review = review_env(source, is_for_training=True, normalized_at=normalized_at)
    if normalized_at is not None:
        review.notes.append(
            "The policy's own normalizer replaces NormalizeObservation, whose statistics could not "
            "be saved with it. Give the trained policy observations that are not normalized."
        )
    return Intake(changed(config, {"env.id": source.versioned_id}), gym_simulator(source), review)


def open_for_training(
    config: Config, is_started: bool, note: Callable[[str], None]
) -> tuple[Config, Simulator]:
    """A run that has begun keeps its env, even one that a new run would be refused for."""
    if is_started:
        return config, open_for_trained(config, note)
    config, simulator, review = take_in(config)
    if review.refusals:
        raise UsageError("\n".join(review.refusals))
    for message in review.notes:
        note(message)
    return config, simulator


def open_for_trained(config: Config, note: Callable[[str], None]) -> Simulator:
    simulator = open_simulator(config.env)
    if unsaved := simulator.review().unsaved:
        note(explain_unsaved(unsaved))
    return simulator


def without_normalizers(config: Config) -> Config:
    kept = {}
    for key in _WRAPPER_KEYS if isinstance(config.env, GymConfig) else ():
        marks = _are_normalizers(key, getattr(config.env, key))
        entries = zip(config.plain()["env"][key], marks, strict=True)
        kept[f"env.{key}"] = [entry for entry, is_normalizer in entries if not is_normalizer]
    return changed(config, kept)


def _are_normalizers(key: str, entries: Sequence[str | WrapperConfig]) -> list[bool]:
    from gymnasium.wrappers import NormalizeObservation

    from rlrun.sim.gym.source import load_wrappings

    return [each.wrapper is NormalizeObservation for each in load_wrappings(f"env.{key}", entries)]
