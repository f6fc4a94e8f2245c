"""The base of the modes through which the engine sees a step's operators."""

from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, is_in_torch_dispatch_mode


class OperatorMode(TorchDispatchMode):
    """While it is entered, `call` runs in place of each operator."""

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default imports the compiler, which takes over a second

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return self.call(func, args, kwargs or {})


def is_surely_false(flags: Tensor) -> bool:
    """Whether no flag is set, in plain eager code on a CPU, where looking is cheap.

    A step can then skip work that would change nothing. Any record of it still holds that work.
    """
    return flags.is_cpu and not is_in_torch_dispatch_mode() and not flags.any()
