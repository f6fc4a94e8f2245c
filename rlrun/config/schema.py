"""The whole config of a run."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Union

from pydantic import AfterValidator, Field

from rlrun.config.algo import AlgoConfig, CustomAlgoConfig, built_in_algorithms
from rlrun.config.env import EnvConfig, TaskConfig
from rlrun.config.latency import LatencyConfig
from rlrun.config.optim import AdamWConfig, CosineConfig, OptimConfig, ScheduleConfig
from rlrun.config.policy import MlpConfig, PolicyConfig
from rlrun.config.randomize import ranges_by_key
from rlrun.config.section import (
    NULL_IS_EMPTY,
    ONE_OR_MORE,
    Arguments,
    Auto,
    Count,
    CountOrZero,
    NonNegative,
    Real,
    Section,
    Target,
    options,
    setting,
)

# Each group's classes, by the value of the field that tells them apart.
GROUP_TAGS = {"algo": "name", "env": "kind", "policy": "name", "optim": "name", "schedule": "name"}

# These keys change only the rounding, and these nothing in the weights at all.
MACHINE_KEYS = ("device", "compile", "backend", "precision", "threads")
NEUTRAL_KEYS = (
    "checkpoint",
    "loggers",
    "callbacks",
    "env.workers",
    "env.timeout",
    "env.max_contacts",
    "eval.video",
)
# These decide when a run ends, and a resume may change them.
LENGTH_KEYS = ("steps", "stop_at_return", "stop_at_metric")

BUILT_IN_METRICS = ("return", "success_rate", "episode_length", "terminated_rate")

if TYPE_CHECKING:
    AnyAlgoConfig = AlgoConfig
else:
    AnyAlgoConfig = Union[(*built_in_algorithms(), CustomAlgoConfig)]


def _check_device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ValueError("must be auto, cpu, cuda or cuda:N")
    return name


def _check_metric(name: str) -> str:
    if not (name in BUILT_IN_METRICS or re.fullmatch(r"(reward|info)/.+", name)):
        raise ValueError(f"must be {', '.join(BUILT_IN_METRICS)}, reward/NAME or info/NAME")
    return name


class EvalConfig(Section):
    episodes: Annotated[Count, Field(le=1_000_000)] | Auto = setting(
        "auto", "Episodes per evaluation. auto: 100 for torch tasks, 5 with env.single, else 20."
    )
    every: CountOrZero | Auto = setting(
        "auto", "Environment steps between evaluations; 0: only at the end. auto: steps / 10."
    )
    metric: Annotated[str, AfterValidator(_check_metric)] = setting(
        "return",
        "What `best`, `stop_at_metric` and `tune` go by: return, success_rate, episode_length, "
        "terminated_rate, reward/NAME or info/NAME.",
    )
    goal: Literal["max", "min"] = setting("max", "Which way that metric is better.")
    sample: bool | Auto = setting(
        "auto", "Score and deliver the policy that samples its actions. auto: if clearly better."
    )
    video: bool = setting(False, "Put a clip of the delivered policy in TensorBoard and loggers.")


class CheckpointConfig(Section):
    every_seconds: NonNegative = setting(30.0, "Time between saves; 0 saves every iteration.")
    keep: Count = setting(3, "Resumable checkpoints to keep. The best policy is kept besides.")


class Conditions(NamedTuple):
    """The latency and randomization that are applied to a simulator."""

    latency: LatencyConfig
    randomize: dict[str, Any]  # by flat keys, such as `trunk.mass`


class Config(Section):
    steps: Count = setting(1_000_000, "Environment steps in all. The last iteration is completed.")
    seed: CountOrZero = setting(0, "Every random stream is derived from it.")
    stop_at_return: Real | None = setting(None, "Finish once `eval/return` reaches this.")
    stop_at_metric: Real | None = setting(None, "Finish once `eval.metric` is this good.")
    device: Annotated[str, AfterValidator(_check_device)] = setting(
        "auto", "auto, cpu, cuda or cuda:N. auto takes a GPU if the job is big enough to gain."
    )
    compile: bool | Auto = setting(
        "auto", "Compiled code on a CPU, CUDA graphs on a GPU. auto: if the run is long enough."
    )
    backend: Literal["auto", "native", "fused", "graph"] = setting(
        "auto",
        "The first way of compiling to try: native or fused on a CPU, fused or graph on a GPU.",
    )
    precision: Literal["auto", "float32", "tf32", "bfloat16"] = setting(
        "auto", "Of the networks' products in training. auto: tf32 on a GPU that has it."
    )
    threads: Annotated[Count, Field(le=1024)] | Auto = setting(
        "auto", "CPU threads for the networks. auto: what the batch can use, and 1 in a sweep."
    )
    init_from: str | None = setting(None, "A run or checkpoint whose policy this run starts from.")
    init_critic: bool | Auto = setting("auto", "Also take its critic. auto: if that fits.")
    init_noise: bool | Auto = setting(
        "auto", "Also take its exploration noise. auto: unless `algo.initial_std` has changed."
    )
    loggers: Annotated[tuple[Literal["wandb", "mlflow"], ...], ONE_OR_MORE] = setting(
        (), "Where else to send the config, the scalars and any clip: wandb, mlflow."
    )
    callbacks: Annotated[tuple[str | Target, ...], ONE_OR_MORE] = setting(
        (), "Each module:Class or {target: module:Class, kwargs: {...}}."
    )
    log_every: CountOrZero | Auto = setting(
        "auto", "Environment steps between logged iterations. auto: steps / 1000."
    )
    episode_cap: Count | Auto = setting(
        "auto", "Where a whole episode without a time limit is cut. auto: far above any that ends."
    )
    algo: Annotated[AnyAlgoConfig, Field(discriminator="name")] = CustomAlgoConfig()
    env: Annotated[EnvConfig, Field(discriminator="kind")] = TaskConfig()
    policy: Annotated[PolicyConfig, Field(discriminator="name")] = MlpConfig()
    optim: Annotated[OptimConfig, Field(discriminator="name")] = AdamWConfig()
    schedule: Annotated[ScheduleConfig, Field(discriminator="name")] = CosineConfig()
    latency: LatencyConfig = LatencyConfig()
    randomize: Annotated[Arguments, NULL_IS_EMPTY] = setting(
        {},
        "Physical parameters, drawn per episode: +randomize.NAME=0.8..1.2, or for each of some "
        "parts of a MujocoTask, +randomize.PART.NAME=0.8..1.2.",
    )
    eval: EvalConfig = EvalConfig()
    checkpoint: CheckpointConfig = CheckpointConfig()

    @property
    def conditions(self) -> Conditions:
        return Conditions(self.latency, ranges_by_key(self.randomize))

    def plain(self) -> dict[str, Any]:
        """The config as dicts, lists, strings and numbers."""
        return self.model_dump(mode="json")


def group_options(group: str) -> dict[str, type[Section]]:
    return options(Config.model_fields[group].annotation, GROUP_TAGS[group])
