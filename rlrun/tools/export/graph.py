"""The policy as one function of raw observations and a flat state, and its ONNX form."""

import contextlib
import json
import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rlrun.core.observations import MASK, Observations
from rlrun.core.spaces import ACTION_MASK, Leaf, Space
from rlrun.core.tensors import join_columns
from rlrun.errors import UsageError
from rlrun.policy import Memory, Policy
from rlrun.tools.export.random import STATE_WIDTH, CarriedRandom

RESET, STATE, NEXT_STATE = "reset", "state", "next_state"
OPSET = 18


class Deployed(nn.Module):
    """(observations..., any mask, reset, state) -> (actions..., next_state), a row per robot.

    The state's first entry says that an episode is under way, so a state of zeros also resets.
    If the policy samples, its last entries are a random generator's.
    """

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy
        self._weights = policy.deployed_weights()
        self._templates = policy.fresh_memory(policy.obs_layout.blank(1))
        self._sizes = [template.numel() for template in self._templates.values()]
        self._random_width = STATE_WIDTH if policy.samples else 0
        self.state_width = 1 + sum(self._sizes) + self._random_width
        observations, actions = policy.obs_layout.space, policy.head.action_layout.space
        self._leaves_of_mask = observations.leaves_of_mask(actions)
        self.inputs = dict(zip(_names("obs", observations), observations.leaves, strict=True))
        if policy.is_masked and not self._leaves_of_mask:
            width = actions.mask_width
            self.inputs[ACTION_MASK] = Leaf(
                (), "binary", (width,), "int8", (0,) * width, (1,) * width
            )
        self.action_names = _names("action", actions)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        *parts, reset, state = inputs
        obs, starts = self.encode(parts), reset | (state[:, 0] == 0)
        memory, random = self.unpack(state)
        memory = self.policy.restarted(memory, obs, starts)
        action, memory = self.policy.forward(obs, memory, self._weights, random)
        # The first entry is 1 either way. Written so, it keeps `reset` an input of every export.
        under_way = (starts.float() + 1).clamp(max=1)
        next_state = self.pack(under_way, memory, random)
        return (*self.policy.head.action_layout.decode(action), next_state)

    def encode(self, parts: Sequence[Tensor]) -> Observations:
        """From a tensor for each of `inputs`."""
        obs_layout = self.policy.obs_layout
        leaves = obs_layout.space.leaves
        obs = obs_layout.encode(parts[: len(leaves)])
        if self.policy.is_masked:
            flags = [parts[leaves.index(leaf)].flatten(1) for leaf in self._leaves_of_mask]
            obs[MASK] = join_columns(flags or parts[-1:]) != 0
        return obs

    def decode(self, obs: Observations) -> list[Tensor]:
        """The inverse of `encode`."""
        mask = [obs[MASK].long()] if ACTION_MASK in self.inputs else []
        return [*self.policy.obs_layout.decode(obs), *mask]

    def pack(self, under_way: Tensor, memory: Memory, random: CarriedRandom | None) -> Tensor:
        parts = [memory[key].flatten(1).float() for key in self._templates]
        return torch.cat([under_way[:, None], *parts, *([random.state] if random else [])], dim=1)

    def unpack(self, state: Tensor) -> tuple[Memory, CarriedRandom | None]:
        sizes = [1, *self._sizes, *([self._random_width] if self._random_width else [])]
        parts = state.split(sizes, dim=1)[1:]
        memory = {
            key: part.unflatten(1, template.shape[1:]).to(template.dtype)
            for (key, template), part in zip(self._templates.items(), parts, strict=False)
        }
        return memory, CarriedRandom(parts[-1]) if self._random_width else None

    def layout(self) -> dict[str, Any]:
        """What each input and output holds, for the file's metadata."""
        actions = zip(self.action_names, self.policy.head.action_layout.space.leaves, strict=True)
        state = {"shape": [self.state_width], "dtype": "float32"}
        reset = {"shape": [], "dtype": "bool"}
        return {
            "inputs": {name: _describe(leaf) for name, leaf in self.inputs.items()}
            | {RESET: reset, STATE: state},
            "outputs": {name: _describe(leaf) for name, leaf in actions} | {NEXT_STATE: state},
        }


def to_onnx(deployed: Deployed, metadata: dict[str, Any]) -> bytes:
    """One self-contained file, with the batch size left open."""
    rows = 2  # the exporter would fix a batch size of 1
    observations = [
        torch.zeros(rows, *leaf.shape, dtype=getattr(torch, leaf.wire_dtype))
        for leaf in deployed.inputs.values()
    ]
    example = (
        *observations,
        torch.zeros(rows, dtype=torch.bool),
        torch.zeros(rows, deployed.state_width),
    )
    batch = {0: torch.export.Dim("batch")}
    with _quiet():
        program = torch.onnx.export(
            deployed.eval(),
            example,
            input_names=[*deployed.inputs, RESET, STATE],
            output_names=[*deployed.action_names, NEXT_STATE],
            dynamic_shapes=(tuple(batch for _ in example),),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter notes where each operator came from, with the paths of this machine.
    graph = model.graph
    for part in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        part.ClearField("metadata_props")
    for key, value in (deployed.layout() | metadata).items():
        model.metadata_props.add(key=key, value=json.dumps(value, allow_nan=False))
    return bytes(model.SerializeToString())


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter's remarks are about torch's internals, and the result is checked anyway."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _names(root: str, space: Space) -> list[str]:
    names = [f"{root}.{leaf.name}" if leaf.path else root for leaf in space.leaves]
    if len(set(names)) < len(names):
        raise UsageError(f"Two parts of the space would get one name, among {names}. Rename a key.")
    return names


def _describe(leaf: Leaf) -> dict[str, Any]:
    low, high = ([x if math.isfinite(x) else None for x in side] for side in (leaf.low, leaf.high))
    kind = {"kind": leaf.kind, "shape": leaf.shape, "dtype": leaf.wire_dtype}
    return kind | {"path": leaf.path, "low": low, "high": high, "clip": leaf.clip}
