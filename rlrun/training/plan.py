"""Settles every `auto` in a config, and refuses what cannot run, before anything is written.

The choices rest on the config and the hardware, never on a clock or the compile cache, so the
same command gives the same run.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import TypeAdapter

from rlrun.config.keys import differing_keys, spell
from rlrun.config.parse import algorithm_settings, changed
from rlrun.config.policy import PolicyConfig
from rlrun.config.schema import BUILT_IN_METRICS, Config
from rlrun.config.section import AUTO
from rlrun.config.upgrade import true_durations, without_idle_factors
from rlrun.core.imports import require
from rlrun.core.reports import SUCCESS
from rlrun.core.user_code import blaming_user_code
from rlrun.errors import UsageError
from rlrun.latency.history import needed_history
from rlrun.policy import Policy
from rlrun.rollout.conditions import check_conditions
from rlrun.rollout.evaluation import check_policy_fits
from rlrun.runs.checkpoints import load_checkpoint
from rlrun.sim.contract import Spec
from rlrun.sim.gym.live import closing_live_envs
from rlrun.sim.gym.unsaved import explain_unsaved, stored_normalizers
from rlrun.sim.intake import open_for_training
from rlrun.sim.mujoco.headless import choose_offscreen_renderer
from rlrun.training.assembly import Plan
from rlrun.training.callbacks import check_callbacks
from rlrun.training.devices import choose_precision, gains_from_gpu
from rlrun.training.engines import check_can_compile, choose_engine, use_of_threads
from rlrun.training.rehearsal import MemoryBudget, TooLarge, rehearse, trial_algorithm
from rlrun.training.resources import Resources, all_have_device, check_device
from rlrun.training.transfer import choose_what_to_keep

_EVALUATIONS = 10
_LOGGED_ITERATIONS = 1000


def make_plan(
    config: Config,
    resources: Resources,
    note: Callable[[str], None],
    stored: Mapping[str, Any] | None = None,
) -> Plan:
    """`stored` is the config of a run that has a checkpoint. Its `init_from` is not read again."""
    plan = _draft(config, resources, note, stored)
    config, spec = plan.config, plan.simulator.spec
    devices = _possible_devices(config, resources)
    with (
        _within_memory(config, resources, devices) as budget,
        trial_algorithm(plan, resources, budget) as algorithm,
    ):
        if plan.source:
            config = changed(config, choose_what_to_keep(algorithm, config, plan.source, note))
        if algorithm.policy.exploration is None:
            config = _settle(config, {"eval.sample": False})
        workload = rehearse(algorithm, config.steps)
        roomy = [name for name in devices if budget.needed <= resources.memory(name)]
        obstacle = plan.simulator.why_not_on_gpu() if roomy[-1] != "cpu" else None
        has_warp = spec.is_phased and not obstacle
        is_faster_on_gpu = spec.is_made_for_gpus or gains_from_gpu(
            workload, resources.cores * has_warp
        )
        config = _settle(config, {"device": roomy[-1 if is_faster_on_gpu else 0]})
        if obstacle and config.device != "cpu":
            note(f"The physics stays on the CPU, since {obstacle}.")
        config = changed(config, choose_engine(config, plan.simulator, workload, note))
        with blaming_user_code("A trial on dummy data failed"):
            threads = use_of_threads(config, workload)
    precision = choose_precision(config, resources.device(config.device), note)
    config = changed(config, {"precision": precision})
    config = _settle(config, {"threads": min(threads.useful, resources.cores)})
    return dataclasses.replace(
        plan, config=config, has_lanes=threads.has_lanes, threads_beside_lanes=threads.beside_lanes
    )


@closing_live_envs()
def check_can_run(config: Config, resources: Resources, runs_here: bool) -> None:
    """Refuse what `make_plan` would, without the time for a rehearsal."""
    config = config if runs_here else changed(config, {"device": "cpu"})
    plan = _draft(config, resources, lambda _: None, stored=None)
    devices = _possible_devices(config, resources)
    with (
        _within_memory(config, resources, devices) as budget,
        contextlib.nullcontext() if runs_here else contextlib.suppress(TooLarge),
        trial_algorithm(plan, resources, budget),
    ):
        pass
    if runs_here:
        check_can_compile(plan.config, plan.simulator)


def _draft(
    config: Config,
    resources: Resources,
    note: Callable[[str], None],
    stored: Mapping[str, Any] | None,
) -> Plan:
    """The plan with only those `auto` values resolved that do not depend on the machine."""
    check_device(config.device, resources)
    algorithm_settings(config)
    check_callbacks(config.callbacks)
    for name in () if stored else config.loggers:
        require(name, name)
    if config.eval.video:
        choose_offscreen_renderer()
    config, simulator = open_for_training(config, stored is not None, note)
    spec = simulator.spec
    if stored:
        config = without_idle_factors(config, spec.parameters, note)
        config = changed(
            config, true_durations(stored, simulator.period_of_format_1, spec.dt, note)
        )
    check_conditions(config.conditions, spec)
    _check_metric(config.eval.metric, spec)
    if spec.is_single:
        config = _for_single_env(config, resources, note)

    initial = source = None
    if config.init_from and not stored:
        _, source = load_checkpoint(config.init_from, note=note)
        initial = source["policy"]
        if unsaved := stored_normalizers(source["config"]):
            note(f"init_from={config.init_from}: {explain_unsaved(unsaved)}")
    config = _settle(config, _defaults(config, spec, initial))
    if initial:
        _check_can_start_from(config, initial, spec)
    return Plan(config, simulator, source)


def _check_metric(metric: str, spec: Spec) -> None:
    if spec.tags is None:
        return
    known = ["success_rate" if tag == SUCCESS else tag for tag in spec.tags]
    known += [name for name in BUILT_IN_METRICS if name != "success_rate"]
    if metric not in known:
        raise UsageError(
            f"eval.metric={metric} is not reported by this env, which has: {', '.join(known)}."
        )


def _for_single_env(config: Config, resources: Resources, note: Callable[[str], None]) -> Config:
    if resources.ranks.size > 1:
        raise UsageError("A single live env cannot be shared by several ranks. Use one process.")
    settings = {f"algo.{key}": x for key, x in algorithm_settings(config).for_single_env().items()}
    if settings:
        note(f"For its one env, it takes {' '.join(f'{key}={x}' for key, x in settings.items())}.")
    return changed(config, settings)


def _possible_devices(config: Config, resources: Resources) -> list[str]:
    if config.device != AUTO:
        return [config.device]
    return ["cpu", "cuda"] if all_have_device("cuda", resources) else ["cpu"]


@contextlib.contextmanager
def _within_memory(
    config: Config, resources: Resources, devices: list[str]
) -> Iterator[MemoryBudget]:
    largest = max(devices, key=resources.memory)
    budget = MemoryBudget(resources.memory(largest))
    try:
        yield budget
    except TooLarge:
        raise UsageError(
            f"This config needs at least {budget.needed / 1e9:,.1f} GB of memory, and "
            f"{'this machine' if largest == 'cpu' else 'the GPU'} has "
            f"{resources.memory(largest) / 1e9:,.1f} GB. "
            f"Lower {algorithm_settings(config).size_keys}, or the size of the policy."
        ) from None


def _settle(config: Config, choices: dict[str, Any]) -> Config:
    """Apply each choice whose key is still `auto`."""

    def is_open(key: str) -> bool:
        section, _, name = key.rpartition(".")
        return bool(getattr(getattr(config, section) if section else config, name) == AUTO)

    return changed(config, {key: value for key, value in choices.items() if is_open(key)})


def _defaults(config: Config, spec: Spec, initial: dict[str, Any] | None) -> dict[str, Any]:
    obs_steps, action_steps = needed_history(config.latency, spec)
    if initial:
        obs_steps = initial["config"]["obs_history"]
        action_steps = initial["config"]["action_history"]
    return {
        "policy.obs_history": obs_steps,
        "policy.action_history": action_steps,
        "eval.episodes": 5 if spec.is_single else 100 if spec.is_pure_torch else 20,
        "eval.every": config.steps // _EVALUATIONS,
        "log_every": config.steps // _LOGGED_ITERATIONS,
    }


def _check_can_start_from(config: Config, initial: dict[str, Any], spec: Spec) -> None:
    source: PolicyConfig = TypeAdapter(PolicyConfig).validate_python(initial["config"])
    ours, theirs = (each.model_dump(mode="json") for each in (config.policy, source))
    keys = ["name"] if ours["name"] != theirs["name"] else differing_keys(ours, theirs)
    if keys:
        fix = " ".join(f"policy.{key}={spell(theirs[key])}" for key in keys).replace(".name=", "=")
        raise UsageError(f"init_from={config.init_from} has another kind of policy. Add: {fix}")
    # Only now, since a policy of another kind could name a class that the user never asked for.
    check_policy_fits(Policy.from_stored(initial), spec, f"init_from={config.init_from}")
