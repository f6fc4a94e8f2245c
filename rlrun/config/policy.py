"""The `policy` group."""

from typing import Annotated, Literal

from pydantic import Field

from rlrun.config.section import Arguments, Auto, Count, CountOrZero, Section, setting
from rlrun.config.span import MAX_LAG_STEPS
from rlrun.errors import UsageError

History = Annotated[CountOrZero, Field(le=3 * MAX_LAG_STEPS)]


class _Policy(Section):
    normalize_obs: bool | Literal["scale", "shrink"] = setting(
        True,
        "Standardize observations by their running statistics. scale: divide by their root mean "
        "square only, so that zero stays zero, as a regulator wants. shrink: never magnify, as "
        "suits values that are mostly zero, such as contact forces.",
    )
    obs_history: History | Auto = setting(
        "auto", "Earlier observations given as input. auto: a few, if a lag varies."
    )
    action_history: History | Auto = setting(
        "auto", "Earlier actions given as input. auto: as many as the longest lags span."
    )
    distribution: str = setting(
        "gaussian", "Of continuous actions: gaussian, or your own as module:Class."
    )


class LinearPolicyConfig(_Policy):
    """One matrix from observations to actions."""

    name: Literal["linear"] = "linear"
    bias: bool = setting(False, "Add a constant to each output.")


class LayeredConfig(_Policy):
    hidden: tuple[Count, ...] = setting((64, 64), "Widths of the hidden layers.")
    activation: Literal["tanh", "relu", "elu", "silu"] = setting("tanh", "Their activation.")


class MlpConfig(LayeredConfig):
    """A multilayer perceptron. Any images first pass through the default CNN."""

    name: Literal["mlp"] = "mlp"


class GruConfig(LayeredConfig):
    """A GRU in front of the hidden layers. Its state starts at zero in each episode."""

    name: Literal["gru"] = "gru"
    memory: Count = setting(64, "Width of the recurrent state.")


class CnnConfig(LayeredConfig):
    """Convolutions of your choosing over each image, in front of the hidden layers."""

    name: Literal["cnn"] = "cnn"
    channels: tuple[Count, ...] = setting((32, 64, 64), "Channels of each convolution.")
    features: Count = setting(256, "Width of the dense layer after the convolutions.")


class CustomPolicyConfig(_Policy):
    """Your own `nn.Module`. Any images first pass through the default CNN."""

    name: Literal["custom"] = "custom"
    target: str = setting("", "The class, as module:Class.")
    kwargs: Arguments = setting({}, "It is built as Class(inputs, outputs, **kwargs).")

    def check(self) -> None:
        if not self.target:
            raise UsageError("policy=custom needs policy.target=module:Class.")


PolicyConfig = MlpConfig | LinearPolicyConfig | GruConfig | CnnConfig | CustomPolicyConfig
