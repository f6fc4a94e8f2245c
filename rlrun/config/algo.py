"""The `algo` group. Each algorithm keeps its settings beside its code, in `config.py`."""

import importlib
import math
from importlib import resources
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import ConfigDict

from rlrun.config.policy import PolicyConfig
from rlrun.config.section import Section, setting
from rlrun.errors import UsageError

_PACKAGE = "rlrun.algos"


class AlgoConfig(Section):
    """The base of an algorithm's settings."""

    algorithm: ClassVar[str]  # a built-in one's class, as module:Class
    # By optimizer, since they differ in what a rate means. Empty if it uses none.
    default_rates: ClassVar[dict[str, float]] = {}
    size_keys: ClassVar[str] = "the size of the algorithm's batch"  # to lower when memory is short
    has_kl: ClassVar[bool] = False  # which schedule=adaptive_kl needs

    name: str = "custom"

    def check_with(self, policy: PolicyConfig) -> None:
        """Raise a `UsageError` if these settings do not suit the policy."""

    def for_single_env(self) -> dict[str, int]:
        """Settings to put in place of defaults that one live env could not serve."""
        return {}

    def search_space(self) -> dict[str, str]:
        """What `rlrun tune` searches by default: a range for some settings, in Hydra's syntax."""
        return {}


class CustomAlgoConfig(AlgoConfig):
    """Your own algorithm, with settings of its own."""

    # They are checked when the class is imported, which reading a stored config never does.
    model_config = ConfigDict(extra="allow")

    name: Literal["custom"] = "custom"
    target: str = setting("", "The class, as module:Class.")

    def check(self) -> None:
        if not self.target:
            raise UsageError("algo=custom needs algo.target=module:Class.")


def built_in_algorithms() -> list[type[AlgoConfig]]:
    """The settings of each folder that has any."""
    files = sorted(Path(str(resources.files(_PACKAGE))).glob("*/config.py"))
    modules = [importlib.import_module(f"{_PACKAGE}.{file.parent.name}.config") for file in files]
    return [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, AlgoConfig) and value is not AlgoConfig
    ]


def check_minibatches(
    num_envs: int, rollout_steps: int, minibatches: int, sequence_steps: int, ranks: int = 1
) -> None:
    shape = f"algo.num_envs={num_envs} x algo.rollout_steps={rollout_steps}"
    if rollout_steps % sequence_steps:
        raise UsageError(
            f"algo.sequence_steps={sequence_steps} must divide algo.rollout_steps={rollout_steps}. "
            f"Try algo.sequence_steps={math.gcd(sequence_steps, rollout_steps)}."
        )
    pieces = num_envs // ranks * rollout_steps // sequence_steps
    if pieces % minibatches:
        unit = "samples" if sequence_steps == 1 else f"sequences of {sequence_steps} steps"
        raise UsageError(
            f"algo.minibatches={minibatches} must divide the {pieces} {unit} that {shape} "
            f"gives{' each rank' if ranks > 1 else ''}. "
            f"Try algo.minibatches={math.gcd(pieces, minibatches)}."
        )
