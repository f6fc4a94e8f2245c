"""Plays an environment with random actions, repeats and resumes that, and judges what it saw."""

import contextlib
import copy
import statistics
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rlrun.config.schema import Config
from rlrun.core.actions import ActionLayout
from rlrun.core.noise import Noise, Random
from rlrun.core.observations import MASK, ObservationLayout, Observations
from rlrun.core.reports import BLOW_UP, BLOW_UP_CAUSE, SUCCESS, admit_tags, is_shown
from rlrun.core.tensors import Tensors
from rlrun.engine import configure_cpu
from rlrun.errors import RunError
from rlrun.policy.distributions import Gaussian
from rlrun.policy.head import ActionHead
from rlrun.rollout.conditions import build_env, check_conditions, episode_limit
from rlrun.rollout.watchdog import Watchdog
from rlrun.sim.contract import Batch, Env, Simulator, Spec, Transition
from rlrun.sim.gym.live import closing_live_envs
from rlrun.sim.simulator import take_in
from rlrun.tools.check.survey import Survey
from rlrun.training.resources import Resources, check_device, has_device

_FEWEST_STEPS = 200
_REPEATED_STEPS = 200
_MOST_SECONDS = 20.0

_UNREPEATABLE = (
    "The same seed and actions gave other results. Runs will not be reproducible, and a resumed "
    "run will restart its episodes. Draw random numbers from self.np_random."
)


@dataclass
class CheckResult:
    spec: Spec
    envs: int
    steps: int = 0
    steps_per_second: float = 0.0
    scales: dict[str, dict[str, float | None]] = field(default_factory=dict)
    episodes: int = 0
    terminated: int = 0
    mean_length: float | None = None
    reported: list[str] = field(default_factory=list)  # the tags of the env's own values
    is_deterministic: bool | None = None  # in a new env, and in one that is resumed
    problems: list[str] = field(default_factory=list)  # these would stop or spoil a run
    warnings: list[str] = field(default_factory=list)


class _Record(NamedTuple):
    """Fingerprints of a trial's first steps, and of those that followed a save."""

    opening: list[int]
    steps_before_save: int = 0
    saved: dict[str, Any] | None = None
    sequel: tuple[int, ...] = ()
    mask_at_save: Tensor | None = None


@closing_live_envs()
def check_env(config: Config) -> CheckResult:
    resources = Resources.of_process()
    check_device(config.device, resources)
    config, simulator, review = take_in(config)
    check_conditions(config.conditions, simulator.spec)
    prefers_gpu = simulator.spec.is_made_for_gpus and has_device("cuda", resources)
    name = config.device if config.device != "auto" else "cuda" if prefers_gpu else "cpu"
    size = 1 if simulator.spec.is_single else 256 if simulator.spec.is_pure_torch else 8
    batch = Batch(size, resources.device(name), cores=resources.cores)
    result = CheckResult(simulator.spec, size, problems=review.refusals, warnings=review.notes)
    result.warnings += [
        f"{name} is not offered: {why}." for name, why in simulator.spec.withheld.items()
    ]
    if error := simulator.why_not_recordable():
        result.warnings.append(f"The task cannot be compiled: {error}.")
    with configure_cpu(1), torch.no_grad():
        try:
            first = _Trial(config, simulator, batch).survey(result)
            if first.opening == _Trial(config, simulator, batch).opening(len(first.opening)):
                obstacle = (
                    _Trial(config, simulator, batch).resume(first, result) if first.saved else None
                )
            else:
                is_warp = (
                    simulator.spec.is_phased and name != "cpu" and not simulator.why_not_on_gpu()
                )
                obstacle = "Warp does not repeat on a GPU." if is_warp else _UNREPEATABLE
        except RunError as error:
            result.problems.append(str(error))
            return result
    result.is_deterministic = obstacle is None
    result.warnings += [obstacle] if obstacle else []
    return result


class _Uniform(Gaussian):
    """Covers the range of each continuous action evenly."""

    def sample(self, outputs: Tensor, weights: Tensors, random: Random) -> Tensor:
        return random.uniform(-1, 1, (self.size,))


class _Trial:
    def __init__(self, config: Config, simulator: Simulator, batch: Batch) -> None:
        self._config = config
        self._env: Env = build_env(simulator, batch, [config.conditions])
        self._noise = Noise(batch.size, 1, batch.device)
        with torch.device(batch.device):
            self._obs_layout = ObservationLayout(simulator.spec.observations)
            self._head = ActionHead(ActionLayout(simulator.spec.actions), _Uniform)
            self._watchdog = Watchdog(self._env, "the check", bool(simulator.spec.actions.mask))
            self._mask: Tensor | None = None
            self._neutral = torch.zeros(batch.size, self._head.outputs)

    def opening(self, steps: int) -> list[int]:
        """A fingerprint of each of the first steps."""
        with contextlib.closing(self._env):
            self._reset()
            return [_fingerprint(self._step(number)) for number in range(steps)]

    def resume(self, used: _Record, result: CheckResult) -> str | None:
        """Go on from a used env's save as `rlrun resume` does. Returns why that is not exact."""
        with contextlib.closing(self._env):
            self._env.load_state_dict(used.saved or {})
            self._mask = used.mask_at_save
            reason, names = self._env.lost_state(), ", ".join(self._env.unrestored())
            if not reason and self._sequel(used.steps_before_save) != used.sequel:
                reason = f"it loses {names}" if names else "it then played other episodes"
        if reason:
            return (
                f"A used env differs from a fresh one, so a resume will not be bit for bit: "
                f"{reason}. Give the env, or its wrapper, state_dict() and load_state_dict()."
            )
        if names:
            result.warnings.append(f"A resume loses {names}, which had no effect here.")
        return None

    def survey(self, result: CheckResult) -> _Record:
        """Fill in `result`."""
        env, fingerprints, seconds = self._env, [], 0.0
        with contextlib.closing(env):
            first = self._reset()
            survey = Survey(self._obs_layout, first)
            for number in range(
                max(episode_limit(self._config.episode_cap, env.spec), _FEWEST_STEPS)
            ):
                started = time.perf_counter()
                step = self._step(number)
                seconds += time.perf_counter() - started
                survey.add(step)
                if number < _REPEATED_STEPS:
                    fingerprints.append(_fingerprint(step))
                has_seen_enough = number >= _FEWEST_STEPS and survey.has_seen_every_env_end
                if has_seen_enough or seconds > _MOST_SECONDS:
                    break
            if reports := env.take_reports():
                admit_tags(result.reported, reports.tags)
                result.reported = [x for x in result.reported if is_shown(x) or x == SUCCESS]
                if BLOW_UP in reports.tags and (
                    count := int(reports.values[0, reports.tags.index(BLOW_UP)].sum())
                ):
                    result.warnings.append(f"{count} simulations blew up: {BLOW_UP_CAUSE}")
            seen = _Record(fingerprints)
            if env.spec.can_resume:
                saved, mask = copy.deepcopy(env.state_dict()), self._mask
                seen = _Record(fingerprints, survey.steps, saved, self._sequel(survey.steps), mask)
        result.steps = survey.steps * result.envs
        result.steps_per_second = result.steps / seconds
        result.episodes, result.terminated = len(survey.lengths), survey.terminated
        result.mean_length = statistics.fmean(survey.lengths) if survey.lengths else None
        result.scales = survey.scales()
        try:
            self._watchdog.check()
        except RunError as error:
            result.problems.append(str(error))
        shared = self._config.latency.obs
        if not (shared.noise or shared.bias):  # which take values outside the space by design
            result.warnings += survey.outside.values()
        _judge(result)
        return seen

    def _reset(self) -> Observations:
        obs = self._env.reset(self._noise.draw(self._config.seed, "check"))
        self._watchdog.check_first(obs)
        self._note_mask(obs)
        return obs

    def _note_mask(self, obs: Observations) -> None:
        if MASK in obs:
            self._mask = obs[MASK].clone()
            if self._head.action_layout.has_no_choice(self._mask).any():
                self._watchdog.check()

    def _sequel(self, steps_before: int) -> tuple[int, ...]:
        numbers = range(steps_before, steps_before + min(steps_before, _REPEATED_STEPS))
        return tuple(_fingerprint(self._step(number)) for number in numbers)

    def _step(self, number: int) -> Transition:
        noise, head = self._noise.draw(self._config.seed, "check", number), self._head
        choice = head.sample(head.masked(self._neutral, self._mask), {}, Random(noise, "action"))
        step = self._env.step(head.action(choice), noise)
        self._watchdog.watch(step)
        self._note_mask(step.obs)
        return step


def _fingerprint(step: Transition) -> int:
    return hash(tuple(part.cpu().numpy().tobytes() for part in (*step.obs.values(), step.reward)))


def _judge(result: CheckResult) -> None:
    reward = result.scales["reward"]
    if not result.episodes:
        advice = (
            " Evaluation will have to cut its episodes, and training may log no returns. Give the "
            "environment a time limit."
        )
        seen = f"No episode ended within {result.steps // result.envs:,} steps."
        result.warnings.append(seen if result.spec.max_steps else seen + advice)
    if reward["std"] == 0 and not result.terminated:
        result.warnings.append(
            f"Every reward was {reward['mean']:g} and no episode terminated, so random actions "
            "give nothing to learn from. Training will need wide exploration."
        )
