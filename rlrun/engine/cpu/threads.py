"""How many of a CPU's threads a step gains from."""

import math

from rlrun.engine.cost import Cost

# Each is for one matrix product of the step.
_MULTIPLICATIONS_PER_THREAD = 250_000
_FEWEST_EAGER_MULTIPLICATIONS = 10_000_000

_ENVS_PER_THREAD = 1024
# Summing one lane's gradient takes as long as this many rows. A lane needs these multiplications.
_ROWS_PER_SUM, _MULTIPLICATIONS_PER_LANE = 16, 720_000


def useful_lanes(cost: Cost) -> int:
    """How many threads should each compute a whole gradient. 0 if the step cannot be split so."""
    rows = 0 if cost.has_convolutions else cost.separable_rows()  # those use threads well anyway
    if not rows:
        return 0
    # Each lane adds a gradient to sum, so the best number grows as the root of the rows.
    by_rows = math.isqrt(rows // _ROWS_PER_SUM)
    return max(1, min(by_rows, int(cost.multiplications // _MULTIPLICATIONS_PER_LANE)))


def compiled_threads(cost: Cost, envs: int) -> int:
    """How many threads should share each operator, in a run whose env is compiled too."""
    return max(1, _per_product(cost) // _MULTIPLICATIONS_PER_THREAD, envs // _ENVS_PER_THREAD)


def eager_threads(cost: Cost) -> int:
    """Eager operators gain little, and idle threads spin on the cores that a simulator needs."""
    is_large = _per_product(cost) >= _FEWEST_EAGER_MULTIPLICATIONS
    return _per_product(cost) // _MULTIPLICATIONS_PER_THREAD if is_large else 1


def _per_product(cost: Cost) -> int:
    return int(cost.multiplications / max(1, cost.products))
