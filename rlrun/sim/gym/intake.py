"""Prepares a Gymnasium env for a new run: what its config is to record, and its review."""

from collections.abc import Sequence
from typing import Any

from gymnasium.wrappers import NormalizeObservation

from rlrun.config.env import GymConfig
from rlrun.config.parse import changed
from rlrun.config.policy import CnnConfig
from rlrun.config.schema import Config
from rlrun.config.section import AUTO, Target
from rlrun.sim.contract import Review
from rlrun.sim.gym.review import review_env
from rlrun.sim.gym.source import GymSource, load_wrappings

_WRAPPER_KEYS = ("wrappers", "train_wrappers")


def take_in_gym(config: Config) -> tuple[Config, GymSource, Review]:
    """Pins the env's version and its `auto` values, and lets the policy replace any normalizer."""
    marks = [mark for key in _WRAPPER_KEYS for mark in _are_normalizers(config, key)]
    normalized_at = marks.index(True) if any(marks) else None
    if normalized_at is not None:
        config = changed(without_normalizers(config), {"policy.normalize_obs": True})
    source = _source(config)
    has_image = any(leaf.kind == "image" for leaf in source.spec.observations.leaves)
    if (
        isinstance(config.policy, CnnConfig)
        and source.config.small_images == AUTO
        and not has_image
    ):
        source = _source(config := changed(config, {"env.small_images": True}))
    review = review_env(source, is_for_training=True, normalized_at=normalized_at)
    if normalized_at is not None:
        review.notes.append(
            "The policy's own normalizer replaces NormalizeObservation, whose statistics could not "
            "be saved with it. Give the trained policy observations that are not normalized."
        )
    if source.spec.is_single and source.config.single == AUTO:
        review.notes.append(
            "No second env could be made beside the first, so this run uses that one throughout."
        )
    pinned: dict[str, Any] = {
        "env.id": source.versioned_id,
        "env.single": source.spec.is_single,
        "env.seed_once": source.seeds_once,
        "env.small_images": source.config.small_images is True,
    }
    return changed(config, pinned), source, review


def without_normalizers(config: Config) -> Config:
    kept = {}
    for key in _WRAPPER_KEYS:
        if any(marks := _are_normalizers(config, key)):
            entries = zip(config.plain()["env"][key], marks, strict=True)
            kept[f"env.{key}"] = [entry for entry, is_normalizer in entries if not is_normalizer]
    return changed(config, kept)


def _source(config: Config) -> GymSource:
    assert isinstance(config.env, GymConfig)
    return GymSource(config.env)


def _are_normalizers(config: Config, key: str) -> list[bool]:
    entries: Sequence[str | Target] = getattr(config.env, key, ())
    return [each.wrapper is NormalizeObservation for each in load_wrappings(f"env.{key}", entries)]
