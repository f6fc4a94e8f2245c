"""A user's `nn.Module` as a network, and the checks that it and a user's distribution must pass."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from rlrun.config.policy import CustomPolicyConfig
from rlrun.core.generators import preserving_generators, repeatably
from rlrun.core.noise import Noise, Random
from rlrun.core.tensors import Tensors
from rlrun.engine import measure
from rlrun.errors import UsageError, describe
from rlrun.policy.distributions import Distribution
from rlrun.policy.networks import Network
from rlrun.policy.weights import Weight, WeightLayout

_TRIAL_ROWS = 7


class ModuleNetwork(Network):
    """The module's trained parameters become weights, and it is called with those in their place.

    The rest of it, such as buffers, is made from a fixed seed, and so is the same in every copy.
    """

    def __init__(
        self, name: str, module_class: Any, config: CustomPolicyConfig, inputs: int, outputs: int
    ) -> None:
        self._config = config
        if not (isinstance(module_class, type) and issubclass(module_class, nn.Module)):
            raise self._refusal("must be a subclass of torch.nn.Module")
        self._make = functools.cache(functools.partial(self._build, module_class, inputs, outputs))
        with torch.device("cpu"), torch.no_grad(), preserving_generators():
            module, twin = (self._build(module_class, inputs, outputs, 0) for _ in range(2))
            self._check(module, twin, inputs, outputs)
            rows = torch.zeros(_TRIAL_ROWS, inputs)
            self.activations = int(measure(lambda: twin(rows)).elements) // _TRIAL_ROWS
        self._keys = {f"{name}.{key}": key for key in _trained(module)}
        self.weights = {
            name: Weight(
                (*module.get_parameter(key).shape,), draw=functools.partial(self._draw, key)
            )
            for name, key in self._keys.items()
        }
        self._module = module.to(torch.get_default_device())

    def __call__(
        self, weights: Tensors, x: Tensor, hidden: Tensor | None = None
    ) -> tuple[Tensor, None]:
        parameters = {key: weights[name] for name, key in self._keys.items()}
        first = next(iter(self._keys))
        if weights[first].dim() == len(self.weights[first].shape):
            return self._apply(parameters, x), None
        return torch.vmap(self._apply)(parameters, x.unsqueeze(1)).squeeze(1), None

    def _apply(self, parameters: Tensors, x: Tensor) -> Tensor:
        return torch.func.functional_call(self._module, parameters, (x,))

    def _draw(self, key: str, seed: int) -> Tensor:
        return self._make(seed).get_parameter(key).detach().float()

    def _build(
        self, module_class: type[nn.Module], inputs: int, outputs: int, seed: int
    ) -> nn.Module:
        with torch.device("cpu"), repeatably(seed):
            try:
                return module_class(inputs, outputs, **self._config.kwargs)
            except (AttributeError, TypeError, ValueError) as error:
                given = "".join(f", {key}={value!r}" for key, value in self._config.kwargs.items())
                raise self._refusal(
                    f"cannot be built as {module_class.__name__}({inputs}, {outputs}{given}): "
                    f"{describe(error)}"
                ) from error

    def _check(self, module: nn.Module, twin: nn.Module, inputs: int, outputs: int) -> None:
        if any(map(nn.parameter.is_lazy, module.parameters())):
            raise self._refusal("has lazy layers. Give each its number of inputs")
        if not _trained(module):
            raise self._refusal("has no parameters to train")
        for layer in module.modules():
            if getattr(layer, "p", 0) and "Dropout" in type(layer).__name__:
                raise self._refusal(_RANDOM)
        x = torch.randn(_TRIAL_ROWS, inputs, generator=torch.Generator().manual_seed(0))
        # An output layer of zeros would hide all that happens before it.
        noise = torch.Generator().manual_seed(1)
        parameters = {
            key: value + 0.1 * torch.randn(value.shape, generator=noise)
            for key, value in _trained(module).items()
        }

        def output(of: nn.Module, rows: Tensor) -> Any:
            try:
                return torch.func.functional_call(of, parameters, (rows,))
            except (RuntimeError, TypeError, ValueError, IndexError) as error:
                raise self._refusal(
                    f"fails on float32 inputs of shape {list(rows.shape)}: {describe(error)}"
                ) from error

        first, generator_before = output(twin, x), torch.get_rng_state()
        if not isinstance(first, Tensor) or first.shape != (_TRIAL_ROWS, outputs):
            got = list(first.shape) if isinstance(first, Tensor) else type(first).__name__
            raise self._refusal(f"must return a tensor of shape [envs, {outputs}], but gave {got}")
        second = output(twin, x)
        if not torch.equal(generator_before, torch.get_rng_state()):
            raise self._refusal(_RANDOM)
        if _is_close(first, second) and not _is_close(output(twin, x[-2:]), second[-2:]):
            raise self._refusal(
                "gives a row an output that depends on the other rows, as batch normalization "
                "does, but a controller sees one observation at a time. Use nn.LayerNorm"
            )
        pairs = zip(module.buffers(), twin.buffers(), strict=True)
        if not _is_close(output(module, x), first):
            raise self._refusal("comes out differently each time it is built. Seed what it draws")
        if not (_is_close(first, second) and all(torch.equal(*pair) for pair in pairs)):
            raise self._refusal(
                "changes when it is called, as running statistics or a hidden state do. For a "
                "memory, use policy.obs_history or policy=gru"
            )
        if not _is_close(output(twin.eval(), x), first):
            raise self._refusal("computes one thing in training mode, and another after eval()")

    def _refusal(self, problem: str) -> UsageError:
        return UsageError(f"policy.target={self._config.target} {problem}.")


_RANDOM = (
    "draws random numbers, as dropout does, so an update would not see the policy that acted. "
    "Remove that, or set its rate to 0"
)


def checked_distribution(name: str, kind: Any) -> Callable[[int], Distribution]:
    """Makes a user's distribution, after a trial of the shapes that its methods return."""
    if not (isinstance(kind, type) and issubclass(kind, Distribution)):
        raise UsageError(f"policy.distribution={name} must subclass rlrun.policy.Distribution.")
    if kind.__abstractmethods__:
        missing = ", ".join(sorted(kind.__abstractmethods__))
        raise UsageError(f"policy.distribution={name} must define {missing}.")

    def make(size: int) -> Distribution:
        with torch.device("cpu"), torch.no_grad(), preserving_generators():
            _check_shapes(name, kind(size))
        return kind(size)

    return make


def _check_shapes(name: str, distribution: Distribution) -> None:
    """Refuse wrong shapes, which would often broadcast silently into wrong results."""
    if not hasattr(distribution, "size"):
        raise UsageError(f"In policy.distribution={name}, call super().__init__(size) first.")
    own = distribution.weights(1.0)
    layout, outputs = WeightLayout(own), torch.zeros(_TRIAL_ROWS, distribution.outputs)
    weights = layout.views(layout.initial(torch.Generator())) if own else {}
    random = Random(Noise(_TRIAL_ROWS, 1, torch.device("cpu")), "trial")

    def require(what: str, value: Tensor, *rest: int) -> None:
        if value.shape != (_TRIAL_ROWS, *rest):
            raise UsageError(
                f"In policy.distribution={name}, {what} must have the shape "
                f"[{', '.join(map(str, ('envs', *rest)))}], but for {_TRIAL_ROWS} envs it has "
                f"{list(value.shape)}."
            )

    require("the result of mode()", distribution.mode(outputs), distribution.size)
    choice = distribution.sample(outputs, weights, random)
    require("the result of sample()", choice, distribution.size)
    for each in distribution.score(outputs, weights, choice):
        require("each result of score()", each)


def _trained(module: nn.Module) -> Tensors:
    return {key: value for key, value in module.named_parameters() if value.requires_grad}


def _is_close(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True)
