"""The whole controller as one module, for training, evaluation, `load_policy` and export."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from rlrun.config.policy import CnnConfig, CustomPolicyConfig, LinearPolicyConfig, PolicyConfig
from rlrun.config.section import settled
from rlrun.core.actions import ActionLayout
from rlrun.core.imports import import_object
from rlrun.core.noise import Random
from rlrun.core.observations import (
    MASK,
    VECTOR,
    ObservationLayout,
    Observations,
    blank_observations,
)
from rlrun.core.spaces import Space
from rlrun.core.tensors import Tensors, cpu_copies, join_columns, select_rows
from rlrun.errors import UsageError
from rlrun.policy.custom import ModuleNetwork, checked_distribution
from rlrun.policy.distributions import Gaussian
from rlrun.policy.head import ActionHead
from rlrun.policy.networks import ImageEncoder, LayeredNetwork, Network
from rlrun.policy.normalizer import Normalizer
from rlrun.policy.weights import FlatModule, Weight, WeightLayout

# What a policy carries from step to step: earlier observations under their own keys, earlier
# actions (both as [envs, steps, ...], newest first) and the recurrent state.
Memory = Tensors
ACTIONS = "actions"
HIDDEN = "hidden"

MAX_WEIGHTS = 200_000_000

FindClass = Callable[[str, str], Any]  # a user's, from a config key and its value


class Policy(FlatModule):
    """Maps observations to actions. The methods are pure: the caller keeps the memory."""

    def __init__(
        self,
        config: PolicyConfig,
        observations: Space,
        actions: Space,
        find_class: FindClass = import_object,
    ) -> None:
        super().__init__()
        self.config, self._find_class = config, find_class
        self.obs_layout = ObservationLayout(observations)
        self.head = _make_head(config.distribution, ActionLayout(actions), find_class)
        _check_suits(config, self.obs_layout)
        self.is_masked = actions.mask is not None
        # The distribution's own weights, if it was trained by sampling, and whether it still does.
        self.exploration: Tensors | None = None
        self.samples = False
        self._obs_history = settled(config.obs_history)
        self._action_history = settled(config.action_history)
        self._keys = [VECTOR] * bool(self.obs_layout.width) + list(self.obs_layout.images)
        self.normalizer = self.make_normalizer(self.obs_layout.columns_of("real", "integer"))

        self.encoders = {}
        for key, leaf in self.obs_layout.images.items():
            channels, height, width = self.obs_layout.image_shape(key)
            shape = (channels * (1 + self._obs_history), height, width)
            cnn = config if isinstance(config, CnnConfig) else CnnConfig()
            self.encoders[key] = ImageEncoder(key, cnn, leaf, shape)
        self.vector_width = (
            self.obs_layout.width * (1 + self._obs_history)
            + self.head.feature_width * self._action_history
        )
        self.feature_width = self.vector_width + sum(cnn.width for cnn in self.encoders.values())
        self.actor = self.make_network("actor", config, self.feature_width, self.head.outputs)
        named: dict[str, Weight] = {}
        for encoder in self.encoders.values():
            named |= encoder.weights
        self.layout = WeightLayout(named | self.actor.weights)
        if self.layout.size > MAX_WEIGHTS:
            raise UsageError(
                f"This policy has {self.layout.size:,} weights "
                f"({self.layout.size * 4 / 1e9:,.1f} GB of memory), "
                f"and the limit is {MAX_WEIGHTS:,}. Lower policy.hidden."
            )
        self.weights = nn.Buffer(torch.zeros(self.layout.size))
        self.views = self.layout.views(self.weights)

    @property
    def input_bytes(self) -> int:
        """The size of one env's `inputs`."""
        return 4 * self.vector_width + self.obs_layout.image_bytes * (1 + self._obs_history)

    @property
    def activations(self) -> int:
        """How many values one env's pass through the network produces."""
        encoding = sum(cnn.activations for cnn in self.encoders.values())
        return encoding + self.feature_width + self.actor.activations

    @property
    def feeds_back_actions(self) -> bool:
        """Whether earlier continuous actions are inputs. That feedback can amplify rounding."""
        return bool(self._action_history and self.head.continuous)

    @property
    def deploys_in_float64(self) -> bool:
        """Whether it is deployed in float64, so that every runtime rounds to the same actions."""
        is_own = isinstance(self.actor, LayeredNetwork) and self.config.distribution == "gaussian"
        return self.feeds_back_actions and is_own

    def make_network(self, name: str, config: PolicyConfig, inputs: int, outputs: int) -> Network:
        if isinstance(config, CustomPolicyConfig):
            module_class = self._find_class("policy.target", config.target)
            return ModuleNetwork(name, module_class, config, inputs, outputs)
        return LayeredNetwork(name, config, inputs, outputs)

    def make_normalizer(self, scaled: list[bool], may_keep_zero: bool = True) -> Normalizer | None:
        """A normalizer for the columns that `scaled` marks, or None without `normalize_obs`."""
        mode = self.config.normalize_obs
        centres = mode != "scale" or not may_keep_zero
        return Normalizer(scaled, centres, magnifies=mode != "shrink") if mode and scaled else None

    def blank(self, envs: int, critic_width: int = 0) -> Observations:
        spaces = (self.obs_layout.space, self.head.action_layout.space)
        return blank_observations(*spaces, envs, critic_width)

    def forward(
        self,
        obs: Observations,
        memory: Memory,
        weights: Tensors | None = None,
        random: Random | None = None,
    ) -> tuple[Tensor, Memory]:
        """The action for each env, and the memory for the next step. With `random`, it samples."""
        outputs, hidden = self.outputs(weights or self.views, self.inputs(obs, memory), memory)
        choice = self.choice(outputs, random)
        return self.head.action(choice), self.remember(memory, obs, choice, hidden)

    def outputs(
        self, weights: Tensors, inputs: Mapping[str, Tensor], memory: Memory
    ) -> tuple[Tensor, Tensor | None]:
        """What the distribution is given, and the next recurrent state."""
        outputs, hidden = self.actor(weights, self.features(weights, inputs), memory.get(HIDDEN))
        return self.head.masked(outputs, inputs.get(MASK)), hidden

    def choice(self, outputs: Tensor, random: Random | None) -> Tensor:
        if random is None:
            return self.head.mode(outputs)
        assert self.exploration is not None
        return self.head.sample(outputs, self.exploration, random)

    def deliver_sampling(self, samples: bool) -> None:
        if samples and self.exploration is None:
            raise UsageError(
                "This policy cannot sample: it was trained without drawing its actions, or stored "
                "without its exploration noise. Leave eval.sample out."
            )
        self.samples = samples

    def initialize(self, generator: torch.Generator, output_gain: float) -> None:
        """Random weights. With a small `output_gain`, it acts from the middle of its range."""
        weights = self.layout.weights | self.actor.weights_with_output_gain(output_gain)
        self.weights.copy_(WeightLayout(weights).initial(generator))

    def deployed_weights(self) -> Tensors:
        """The weights for a controller whose copies must agree when fed the same observations."""
        precise = self.actor.weights if self.deploys_in_float64 else ()
        return {
            name: view.to(torch.float64 if name in precise else torch.float32, copy=True)
            for name, view in self.views.items()
        }

    def fresh_memory(self, obs: Observations) -> Memory:
        """The memory at an episode's start: its first observation throughout, and no actions."""
        first = obs[self._keys[0]]
        envs, device = first.shape[0], first.device
        memory = {
            key: obs[key].unsqueeze(1).expand(envs, self._obs_history, *obs[key].shape[1:])
            for key in self._keys
            if self._obs_history
        }
        if self._action_history:
            memory[ACTIONS] = torch.zeros(
                envs, self._action_history, self.head.feature_width, device=device
            )
        if self.actor.memory:
            memory[HIDDEN] = torch.zeros(envs, self.actor.memory, device=device)
        return memory

    def restarted(self, memory: Memory, obs: Observations, starts: Tensor) -> Memory:
        """`memory`, made fresh for the envs in which `obs` starts an episode."""
        return select_rows(starts, self.fresh_memory(obs), memory)

    def inputs(self, obs: Observations, memory: Memory) -> Observations:
        """The observation joined with the history and normalized: all that needs no weights."""
        inputs = {MASK: obs[MASK]} if self.is_masked else {}
        for key in self._keys:
            value = _with_newest(memory[key], obs[key]) if self._obs_history else obs[key]
            if key == VECTOR and self.normalizer:
                value = self.normalizer(value)
            inputs[key] = value.flatten(1, 2) if self._obs_history else value
        if self._action_history:
            seen = [inputs[VECTOR]] if VECTOR in inputs else []
            inputs[VECTOR] = join_columns([*seen, memory[ACTIONS].flatten(1)])
        return inputs

    def features(self, weights: Tensors, inputs: Mapping[str, Tensor]) -> Tensor:
        """The inputs as one vector, with each image encoded."""
        vector = [inputs[VECTOR]] if self.vector_width else []
        return join_columns(
            vector + [cnn(weights, inputs[key]) for key, cnn in self.encoders.items()]
        )

    def remember(
        self, memory: Memory, obs: Observations, choice: Tensor, hidden: Tensor | None
    ) -> Memory:
        newest = {key: obs[key] for key in self._keys if self._obs_history}
        if self._action_history:
            newest[ACTIONS] = self.head.features(choice)
        memory = {key: _with_newest(memory[key][:, :-1], value) for key, value in newest.items()}
        return memory if hidden is None else memory | {HIDDEN: hidden}

    def stored(self) -> dict[str, Any]:
        """A copy of all that defines the policy, as plain values and named CPU tensors."""
        statistics = self.normalizer.state_dict() if self.normalizer else {}
        return {
            "config": self.config.model_dump(mode="json"),
            "observations": self.obs_layout.space.plain(),
            "actions": self.head.action_layout.space.plain(),
            "weights": cpu_copies(self.views),
            "normalizer": cpu_copies(statistics),
            "exploration": None if self.exploration is None else cpu_copies(self.exploration),
            "samples": self.samples,
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any], find_class: FindClass = import_object) -> "Policy":
        config: PolicyConfig = TypeAdapter(PolicyConfig).validate_python(stored["config"])
        observations, actions = (
            Space.from_plain(stored[key]) for key in ("observations", "actions")
        )
        policy = cls(config, observations, actions, find_class)
        if (exploration := stored.get("exploration")) is not None:
            policy.exploration = {name: torch.zeros(x.shape) for name, x in exploration.items()}
        policy.load_stored(stored)
        return policy

    def load_stored(self, stored: dict[str, Any]) -> None:
        self.load_network(stored)
        self.load_exploration(stored)
        self.samples = stored.get("samples", False)

    def load_exploration(self, stored: dict[str, Any]) -> None:
        for name, value in (stored.get("exploration") or {}).items():
            assert self.exploration
            self.exploration[name].copy_(value)

    def load_network(self, stored: dict[str, Any]) -> None:
        """The weights and the normalizer."""
        shapes = {name: (*value.shape,) for name, value in stored["weights"].items()}
        needed = {name: weight.shape for name, weight in self.layout.weights.items()}
        for name in needed | shapes:
            if shapes.get(name) != needed.get(name):
                raise UsageError(
                    f"The policy's code has changed since it was trained: {name} was stored with "
                    f"the shape {shapes.get(name)}, and now has {needed.get(name)}."
                )
        self.weights.copy_(self.layout.flatten(stored["weights"]))
        if self.normalizer:
            self.normalizer.load_state_dict(stored["normalizer"])


def _make_head(distribution: str, action_layout: ActionLayout, find_class: FindClass) -> ActionHead:
    if distribution == "gaussian":
        return ActionHead(action_layout, Gaussian)
    if not action_layout.box_width:
        raise UsageError(f"policy.distribution={distribution} is for continuous actions.")
    kind = find_class("policy.distribution", distribution)
    return ActionHead(action_layout, checked_distribution(distribution, kind))


def _with_newest(history: Tensor, newest: Tensor) -> Tensor:
    return torch.cat([newest.unsqueeze(1), history], dim=1)


def _check_suits(config: PolicyConfig, obs_layout: ObservationLayout) -> None:
    if isinstance(config, CnnConfig) and not obs_layout.images:
        raise UsageError(
            "policy=cnn needs an image in the observation, such as a uint8 Box with sides of 8 "
            "or more, and this environment has none. Choose policy=mlp."
        )
    if isinstance(config, LinearPolicyConfig) and obs_layout.images:
        raise UsageError("policy=linear cannot take this environment's images. Choose policy=cnn.")
