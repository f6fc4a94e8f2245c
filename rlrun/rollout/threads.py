"""How many threads are worth waking inside each operator of a step."""

from rlrun.config.env import TaskConfig
from rlrun.config.schema import Config
from rlrun.policy import Policy

_MULTIPLICATIONS_PER_THREAD = 750_000
_ROWS_PER_THREAD = 1024
_FEWEST_EAGER_MULTIPLICATIONS = 30_000_000


def threads_for(config: Config, policy: Policy, rows: int, slowness: int = 1) -> int:
    """For a step that takes `rows` through the policy, `slowness` times slower than BLAS would."""
    work = slowness * rows * policy.multiplications
    if config.compile and isinstance(config.env, TaskConfig):
        return max(1, work // _MULTIPLICATIONS_PER_THREAD, rows // _ROWS_PER_THREAD)
    return eager_threads(work)


def eager_threads(multiplications: int) -> int:
    """Eager operators gain little, and idle threads spin on the cores that a simulator needs."""
    is_large = multiplications >= _FEWEST_EAGER_MULTIPLICATIONS
    return multiplications // _MULTIPLICATIONS_PER_THREAD if is_large else 1
