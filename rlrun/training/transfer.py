"""What a run with `init_from` takes over besides the policy: the critic and the noise."""

from collections.abc import Callable

from rlrun.algos.base import Algorithm
from rlrun.config.schema import Config
from rlrun.config.section import AUTO
from rlrun.errors import UsageError
from rlrun.runs.checkpoints import Checkpoint

_ENV_NAMES = ("kind", "id", "target")


def choose_what_to_keep(
    trial: Algorithm, config: Config, source: Checkpoint, note: Callable[[str], None]
) -> dict[str, bool]:
    """The values of `init_critic` and `init_noise`, found by trying them on a throwaway run."""
    kept = {}
    for part, take in (("critic", _take_critic), ("noise", _take_noise)):
        key = f"init_{part}"
        wish = getattr(config, key)
        obstacle = take(trial, config, source) if wish else None
        if obstacle and wish is True:
            raise UsageError(f"{key}=true cannot be met: {obstacle}.")
        kept[key] = bool(wish and not obstacle)
        has_any = trial.stored_critic() if part == "critic" else trial.policy.exploration
        if obstacle and has_any:
            note(f"init_from={config.init_from}: the {part} starts afresh, since {obstacle}.")
    return kept


def take_over(algorithm: Algorithm, config: Config, source: Checkpoint) -> None:
    if config.init_critic is True:
        _take_critic(algorithm, config, source)
    if config.init_noise is True:
        _take_noise(algorithm, config, source)


# Each of these returns why its part cannot be taken over, if it cannot.


def _take_critic(algorithm: Algorithm, config: Config, source: Checkpoint) -> str | None:
    if not source.get("critic"):
        return "that checkpoint holds no critic"
    ours, theirs = config.plain()["env"], source["config"]["env"]
    if config.init_critic == AUTO and any(ours.get(key) != theirs.get(key) for key in _ENV_NAMES):
        return "it was trained in another env"
    return algorithm.load_critic(source["critic"])


def _take_noise(algorithm: Algorithm, config: Config, source: Checkpoint) -> str | None:
    if algorithm.policy.exploration is None:
        return "this algorithm does not sample its actions"
    if source["policy"].get("exploration") is None:
        return "that checkpoint holds no exploration noise"
    ours, theirs = (each["algo"].get("initial_std") for each in (config.plain(), source["config"]))
    if config.init_noise == AUTO and ours != theirs:
        return f"algo.initial_std has changed from {theirs}"
    algorithm.policy.load_exploration(source["policy"])
    return None
