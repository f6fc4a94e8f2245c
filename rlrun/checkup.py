"""Tries an environment with random actions, to find what would waste a training run."""

import contextlib
import time
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from rlrun.commands import CommandLayout
from rlrun.config.env import MjlabConfig, TaskConfig
from rlrun.config.schema import Config
from rlrun.engine import configure_cpu
from rlrun.errors import RunError
from rlrun.frames import VECTOR, Frame, FrameLayout
from rlrun.noise import Noise
from rlrun.policy.head import ActionHead, Draws
from rlrun.rollout.watchdog import Watchdog
from rlrun.sim.contract import Batch, Env, Spec
from rlrun.sim.simulator import Simulator, open_simulator
from rlrun.training.plan import Resources, check_device, has_device
from rlrun.world import check_world, episode_limit, make_world

_FEWEST_STEPS = 200
_REPEATED_STEPS = 200
_MOST_SECONDS = 20.0


@dataclass
class Range:
    """Running statistics of the finite values in each column."""

    low: np.ndarray
    high: np.ndarray
    total: np.ndarray
    squares: np.ndarray
    count: np.ndarray

    @classmethod
    def empty(cls, width: int) -> "Range":
        return cls(*(np.full(width, start) for start in (np.inf, -np.inf, 0.0, 0.0, 0.0)))

    def add(self, values: Tensor) -> None:
        rows = values.double().cpu().numpy()
        finite = np.isfinite(rows)
        self.low = np.minimum(self.low, rows.min(0, where=finite, initial=np.inf))
        self.high = np.maximum(self.high, rows.max(0, where=finite, initial=-np.inf))
        self.total += rows.sum(0, where=finite)
        self.squares += np.square(rows).sum(0, where=finite)
        self.count += finite.sum(0)

    def plain(self, column: int) -> dict[str, float | None]:
        if not self.count[column]:
            return dict.fromkeys(("min", "max", "mean", "std"))
        mean = self.total[column] / self.count[column]
        variance = max(0.0, self.squares[column] / self.count[column] - mean**2)
        values = {
            "min": self.low[column],
            "max": self.high[column],
            "mean": mean,
            "std": variance**0.5,
        }
        return {key: float(value) for key, value in values.items()}


@dataclass
class Checkup:
    spec: Spec
    envs: int
    steps: int = 0
    steps_per_second: float = 0.0
    scales: dict[str, dict[str, float | None]] = field(default_factory=dict)
    episodes: int = 0
    terminated: int = 0
    mean_length: float | None = None
    is_deterministic: bool | None = None
    problems: list[str] = field(default_factory=list)  # these would stop or spoil a run
    warnings: list[str] = field(default_factory=list)


def check_env(config: Config) -> Checkup:
    resources = Resources.of_process()
    check_device(config.device, resources)
    simulator = open_simulator(config.env)
    check_world(config, simulator.spec)
    prefers_gpu = isinstance(config.env, MjlabConfig) and has_device("cuda", resources)
    name = config.device if config.device != "auto" else "cuda" if prefers_gpu else "cpu"
    size = 256 if isinstance(config.env, TaskConfig) else 8
    batch = Batch(size, resources.device(name), cores=resources.cores)
    result = Checkup(simulator.spec, size)
    if simulator.impurity:
        result.warnings.append(f"The task cannot be compiled: {simulator.impurity}.")
    with configure_cpu(1), torch.no_grad():
        try:
            first = _Trial(config, simulator, batch).survey(result)
            second = _Trial(config, simulator, batch).opening(len(first))
        except RunError as error:
            result.problems.append(str(error))
            return result
    result.is_deterministic = first == second
    if not result.is_deterministic:
        result.warnings.append(
            "The same seed and actions gave other results. Runs will not be reproducible, and a "
            "resumed run will restart its episodes. Draw random numbers from self.np_random."
        )
    return result


class _Trial:
    def __init__(self, config: Config, simulator: Simulator, batch: Batch) -> None:
        self._config = config
        self._env: Env = make_world(simulator, batch, [config])
        self._noise = Noise(batch.size, 1, batch.device)
        with torch.device(batch.device):
            self._frames = FrameLayout(simulator.spec.observations)
            self._head = ActionHead(CommandLayout(simulator.spec.actions))
            self._watchdog = Watchdog(self._env, "the check")
            self._neutral = torch.zeros(batch.size, self._head.width)

    def opening(self, steps: int) -> list[int]:
        """A fingerprint of each of the first steps."""
        with contextlib.closing(self._env):
            self._env.reset(self._noise.draw(self._config.seed, "check"))
            return [_fingerprint(*self._step(number)[:2]) for number in range(steps)]

    def survey(self, result: Checkup) -> list[int]:
        """Fill in `result`, and return what `opening` would."""
        env, frames = self._env, self._frames
        limit = episode_limit(self._config, env.spec)
        ranges, prints = Range.empty(frames.width + len(frames.images) + 1), []
        ages, lengths, seconds = torch.zeros(env.batch.size, device=env.batch.device), 0.0, 0.0
        with contextlib.closing(env):
            first = env.reset(self._noise.draw(self._config.seed, "check"))
            self._watchdog.check_first(first)
            outside = _outside_space(frames, first)
            for number in range(max(limit, _FEWEST_STEPS)):
                started = time.perf_counter()
                frame, reward, terminated, truncated, final = self._step(number)
                seconds += time.perf_counter() - started
                if number < _REPEATED_STEPS:
                    prints.append(_fingerprint(frame, reward))
                pixels = [
                    final[key].flatten(1).float().mean(1, keepdim=True) for key in frames.images
                ]
                ranges.add(
                    torch.cat(
                        [final.get(VECTOR, reward[:, None][:, :0]), *pixels, reward[:, None]], 1
                    )
                )
                outside = _outside_space(frames, frame) | _outside_space(frames, final) | outside
                ages, done = ages + 1, terminated | truncated
                lengths += float(ages[done].sum())
                ages[done] = 0
                result.episodes += int(done.sum())
                result.terminated += int(terminated.sum())
                result.steps += env.batch.size
                has_seen_enough = number >= _FEWEST_STEPS and ages.max() <= number
                if has_seen_enough or seconds > _MOST_SECONDS:
                    break
        result.steps_per_second = result.steps / seconds
        result.mean_length = lengths / result.episodes if result.episodes else None
        names = [frames.describe_column(column) for column in range(frames.width)]
        names += [
            f"mean pixel of '{leaf.name}'" if leaf.path else "mean pixel"
            for leaf in frames.images.values()
        ]
        result.scales = {
            name: ranges.plain(column) for column, name in enumerate([*names, "reward"])
        }
        try:
            self._watchdog.check()
        except RunError as error:
            result.problems.append(str(error))
        if not self._config.latency.obs.noise:
            result.warnings += outside.values()
        _judge(result, self._config)
        return prints

    def _step(self, number: int) -> tuple[Frame, Tensor, Tensor, Tensor, Frame]:
        noise, head = self._noise.draw(self._config.seed, "check", number), self._head
        # Box values go in as if they were Gaussian draws, so that they cover the range evenly.
        box = 2 * noise.uniform("box", head.box_width) - 1 if head.box_width else None
        draws = Draws(box, noise.uniform("choice", head.logit_width) if head.logit_width else None)
        choice = head.sample(self._neutral, self._neutral.new_zeros(()), draws)
        self._env.send(head.command(choice), noise)
        self._env.simulate()
        step = self._env.receive(noise)
        self._watchdog.watch(step)
        return step


def _fingerprint(frame: Frame, reward: Tensor) -> int:
    return hash(tuple(value.cpu().numpy().tobytes() for value in (*frame.values(), reward)))


def _outside_space(frames: FrameLayout, frame: Frame) -> dict[str, str]:
    """A message for each leaf of the observation that has left its space."""
    messages = {}
    images = {leaf.path: frame[key] for key, leaf in frames.images.items()}
    for leaf in frames.space.leaves:
        if leaf.size == 0:
            continue
        values = (
            images[leaf.path] if leaf.kind == "image" else frame[VECTOR][:, frames.columns_at(leaf)]
        )
        rows = values.flatten(1).cpu().numpy()
        name = f"The observation '{leaf.name}'" if leaf.path else "The observation"
        if leaf.kind == "categorical":
            if (rows.sum(1) < leaf.size).any():
                messages[name] = (
                    f"{name} took a value outside its space, which the policy cannot see."
                )
            continue
        with np.errstate(over="ignore"):
            low, high = np.array([leaf.low, leaf.high], np.float32)
        wrong = (rows < low) | (rows > high)
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            messages[name] = (
                f"{name} was {rows[row, column]:g} at position {column}, outside its space."
            )
    return messages


def _judge(result: Checkup, config: Config) -> None:
    reward = result.scales["reward"]
    if not result.episodes:
        advice = (
            f" ARS and evaluation will end episodes at episode_cap={config.episode_cap}, and "
            "PPO will log no returns. Give the environment a time limit."
        )
        seen = f"No episode ended within {result.steps // result.envs:,} steps."
        result.warnings.append(seen if result.spec.max_steps else seen + advice)
    if reward["std"] == 0 and not result.terminated:
        result.warnings.append(
            f"Every reward was {reward['mean']:g} and no episode terminated, so random actions "
            "give nothing to learn from. Training will need wide exploration."
        )
