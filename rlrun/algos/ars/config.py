"""ARS's settings, with their checks, default rates and search space."""

from typing import ClassVar, Literal

from rlrun.config.algo import AlgoConfig
from rlrun.config.section import (
    BelowOne,
    Count,
    Positive,
    Real,
    refuse_if_set,
    setting,
)
from rlrun.errors import UsageError


class ArsConfig(AlgoConfig):
    """Augmented random search: no gradients, and the whole population in one batch."""

    algorithm: ClassVar = "rlrun.algos.ars.algorithm:ARS"
    default_rates: ClassVar = {"adamw": 0.02, "lamb": 0.1, "sgd": 0.02}
    size_keys: ClassVar = "algo.directions"

    name: Literal["ars"] = "ars"
    directions: Count | None = setting(
        32, "Directions tried per generation; null for 4 + 3 floor(ln(weights))."
    )
    top: Count | None = setting(None, "How many of the best directions count; null for all.")
    episodes: Count = setting(
        1, "Episodes that each candidate's score is the mean of. Raise it if their luck varies."
    )
    horizon: Count | None = setting(
        None,
        "End training episodes after this many steps. A gait may need only 250.",
    )
    sigma: Positive = setting(0.05, "Size of the perturbations.")
    antithetic: bool = setting(True, "Try both signs of each direction, from the same start.")
    momentum: BelowOne = setting(
        0.0, "Above 0, grow the components of a step that agree with earlier steps."
    )
    sampling: Literal["gaussian", "graycode"] = setting("gaussian", "How directions are drawn.")
    precision: Positive = setting(4.0, "With graycode, sizes run from exp(-precision) to 1.")
    lipschitz: bool = setting(
        False, "Also score the unperturbed policy, and weigh directions by their curvature."
    )
    alive_bonus: Real = setting(0.0, "Subtracted from each step's reward, in training only.")

    def check(self) -> None:
        if self.top and self.directions and self.top > self.directions:
            raise UsageError(
                f"algo.top={self.top} must not exceed algo.directions={self.directions}. "
                "A recipe may have set either. Lower algo.top, or set it to null to use them all."
            )
        if not self.antithetic:
            refuse_if_set(self, "algo.lipschitz", "algo.antithetic=true")
            if self.directions == 1:
                raise UsageError(
                    "algo.antithetic=false needs algo.directions of 2 or more to compare."
                )
        if self.sampling != "graycode":
            refuse_if_set(self, "algo.precision", "algo.sampling=graycode")

    def search_space(self) -> dict[str, str]:
        space = {"sigma": f"tag(log,interval({self.sigma / 8},{self.sigma * 8}))"}
        if self.directions:
            space["top"] = f"tag(log,interval({max(1, self.directions // 8)},{self.directions}))"
        return space
