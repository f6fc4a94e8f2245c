"""A stored policy together with the environment to try it in."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from rlrun.config.compose import with_overrides
from rlrun.config.keys import flatten, is_under, spell
from rlrun.config.overrides import parse_overrides
from rlrun.config.parse import changed, parse_config
from rlrun.config.schema import Config
from rlrun.config.section import AUTO, settled
from rlrun.config.upgrade import true_durations, unrecorded_choices, without_idle_factors
from rlrun.engine import configure_cpu
from rlrun.errors import UsageError
from rlrun.policy import Policy
from rlrun.policy.normalizer import Normalizer
from rlrun.rollout.conditions import check_conditions
from rlrun.rollout.evaluation import EvaluationSettings, Evaluator, Seeds, check_policy_fits
from rlrun.rollout.score import Score
from rlrun.runs.checkpoints import load_checkpoint
from rlrun.sim.contract import Simulator
from rlrun.sim.gym.live import closing_live_envs
from rlrun.sim.intake import open_for_trained
from rlrun.training.resources import Resources, check_device, has_device

# All other keys describe the policy, or how it was trained.
TRIAL_KEYS = (
    "env",
    "latency",
    "randomize",
    "seed",
    "device",
    "threads",
    "episode_cap",
    "eval.episodes",
    "eval.metric",
    "eval.sample",
)


@dataclass(frozen=True)
class Trained:
    policy: Policy
    config: Config  # the run's, with the user's overrides
    simulator: Simulator
    checkpoint: Path
    step: int
    resources: Resources

    @property
    def settings(self) -> EvaluationSettings:
        return EvaluationSettings.of(self.config, self.resources.cores)

    def score(self, seeds: Seeds = "fresh", statistics: Normalizer | None = None) -> Score:
        variants = [self.config.conditions]
        evaluator = Evaluator(
            self.policy, self.simulator, variants, self.settings, statistics=statistics
        )
        with contextlib.closing(evaluator):
            return evaluator.scores(seeds)[0]


@contextlib.contextmanager
def open_trained(
    run: str | os.PathLike[str], which: str, overrides: Sequence[str], note: Callable[[str], None]
) -> Iterator[Trained]:
    with closing_live_envs():
        trained = _load(run, which, overrides, note)
        with configure_cpu(settled(trained.config.threads)), torch.no_grad():
            yield trained


def _load(
    run: str | os.PathLike[str], which: str, overrides: Sequence[str], note: Callable[[str], None]
) -> Trained:
    """Uses the run's own device and threads where it can, so that logged scores are reproduced."""
    path, checkpoint = load_checkpoint(run, which, note)
    recorded, resources = parse_config(checkpoint["config"]), Resources.of_process()
    recorded = changed(recorded, unrecorded_choices(checkpoint["config"]))
    given = parse_overrides(overrides)
    config = with_overrides(recorded, overrides)
    for key, value in given.items():
        if not is_under(key, TRIAL_KEYS):
            raise UsageError(
                f"{key}={spell(value)} has no effect on a trained policy. "
                f"These keys do: {', '.join(TRIAL_KEYS)}."
            )
    defaults = {
        "device": recorded.device if has_device(recorded.device, resources) else "cpu",
        "threads": min(settled(recorded.threads), resources.cores),
        "eval.episodes": recorded.eval.episodes,
    }
    config = changed(
        config, {key: value for key, value in defaults.items() if given.get(key, AUTO) == AUTO}
    )
    if config.device != recorded.device and hasattr(config.env, "physics"):
        config = changed(config, {"env.physics": given.get("env.physics", AUTO)})
    config = _with_given_settings_fixed(config, flatten(given))
    check_device(config.device, resources)
    if "env.wrappers" in given:
        from rlrun.sim.gym.intake import without_normalizers

        if without_normalizers(recorded) == recorded:
            config = without_normalizers(config)  # as when the run began
    simulator = open_for_trained(config, note)
    if not any(is_under(key, ["env", "randomize"]) for key in given):
        config = without_idle_factors(config, simulator.spec.parameters, note)
    periods = (simulator.period_of_format_1, simulator.spec.dt)
    durations = true_durations(checkpoint["config"], *periods, note)
    config = changed(config, {key: durations[key] for key in durations.keys() - given.keys()})
    check_conditions(config.conditions, simulator.spec)
    with torch.device(resources.device(config.device)):
        stored, actions = checkpoint["policy"], simulator.spec.actions
        policy = Policy.from_stored(stored)
        check_policy_fits(policy, simulator.spec, str(run))
        if any(leaf.clip for leaf in actions.leaves):  # which a policy of format 1 does not hold
            policy = Policy.from_stored(stored | {"actions": actions.plain()})
    if policy.is_masked and not actions.mask:
        raise UsageError(f"The policy in {run} needs an action mask, and gets none here.")
    if given.get("eval.sample", AUTO) != AUTO:
        policy.deliver_sampling(config.eval.sample is True)
    return Trained(policy, config, simulator, path, checkpoint["step"], resources)


def _with_given_settings_fixed(config: Config, given: Collection[str]) -> Config:
    """An argument that is given now takes the place of the run's ramp or draw."""
    changes: dict[str, Any] = {}
    for kind in ("ramp", "draw"):
        if ranges := getattr(config.env, kind, None):
            kept = {name: x for name, x in ranges.items() if f"env.kwargs.{name}" not in given}
            changes[f"env.{kind}"] = kept
    if changes.get("env.ramp") == {}:
        changes["env.ramp_fraction"] = 1.0
    return changed(config, changes)
