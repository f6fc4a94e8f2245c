"""The `latency` section."""

from typing import Annotated, Any

from rlrun.config.section import (
    NULL_IS_EMPTY,
    BelowOne,
    CountOrZero,
    Fraction,
    NonNegative,
    Real,
    Section,
    setting,
)
from rlrun.config.span import Duration, Period

ERRORS = ("noise", "bias")  # of a sensor


class LinkConfig(Section):
    """The way from a sensor to the policy, or from the policy to an actuator."""

    lag: Duration = setting(0, "Steps or time, fixed or a range: 2, 1..4, 40ms, 20..60ms.")
    hold_prob: Fraction = setting(
        1.0, "Chance that a lag that is due for a new draw stays. 1: one draw per episode."
    )
    update_period: CountOrZero = setting(0, "A lag is due every this many steps; 0: every step.")
    per_env: bool = setting(True, "Draw each environment's lag by itself, not one for all.")
    per_env_phase: bool = setting(True, "Stagger the steps at which the environments are due.")
    sample_period: Period = setting(0, "A slow link takes a new value this often: 3, 50ms.")
    drop_prob: BelowOne = setting(0.0, "Chance that a value is lost, and the last one is held.")


class ObsLinkConfig(LinkConfig):
    noise: NonNegative = setting(
        0.0, "Standard deviation of Gaussian noise on real values, in their own units."
    )
    bias: NonNegative = setting(0.0, "The same for an offset that each value keeps for an episode.")


class ActionLinkConfig(LinkConfig):
    initial: Real | tuple[Real, ...] | None = setting(
        None,
        "What actuators get until an episode's first action arrives: one value, or one each. "
        "null: zero clipped to the bounds, or the first discrete action.",
    )


class SensorConfig(Section):
    """A part of the observation with a link of its own. Unset options follow `latency.obs`."""

    index: CountOrZero | str | None = setting(
        None, "Positions in a flat observation: 3, or 3..5 inclusive. null: the name is a Dict key."
    )
    lag: Duration | None = None
    hold_prob: Fraction | None = None
    update_period: CountOrZero | None = None
    per_env: bool | None = None
    per_env_phase: bool | None = None
    sample_period: Period | None = None
    drop_prob: BelowOne | None = None
    noise: NonNegative | None = None
    bias: NonNegative | None = None

    def over(self, shared: ObsLinkConfig) -> ObsLinkConfig:
        own: dict[str, Any] = self.model_dump(exclude={"index"}, exclude_none=True)
        return shared.model_copy(update=own)


class LatencyConfig(Section):
    obs: ObsLinkConfig = ObsLinkConfig()
    action: ActionLinkConfig = ActionLinkConfig()
    sensors: Annotated[dict[str, SensorConfig], NULL_IS_EMPTY] = setting(
        {}, "Parts of the observation with links of their own: +latency.sensors.NAME.lag=2."
    )
