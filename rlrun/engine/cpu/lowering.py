"""Has Inductor fuse a graph into C++ kernels, and notes the calls that it would make to them.

Inductor's own wrappers make and check every tensor again on each call. That is most of a small
step's time, and most of the time to compile it. A step's shapes and addresses never change, so
one look at the wrapper is enough.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from unittest import mock

import torch
import torch._inductor
from torch import Tensor
from torch._inductor.async_compile import AsyncCompile
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves, tree_map_only

from rlrun.engine.cpu.products import product_code
from rlrun.engine.cpu.schedule import NativeCall, Schedule, View
from rlrun.engine.dispatch import OperatorMode
from rlrun.engine.recording import Call, storage_of

_PRODUCTS = (torch.ops.aten.mm.out, torch.ops.aten.bmm.out)


class Lowered(NamedTuple):
    kernels: dict[str, str]  # the name for each source, in which it is just `kernel`
    schedule: Schedule


def lower(graph: GraphModule, inputs: Sequence[Tensor], name: str) -> Lowered:
    """`name` sets this step's functions apart from others in the same library."""
    kernels: dict[str, str] = {}
    observers: list[_Observer] = []

    def stand_in(_: AsyncCompile, types: list[str], source: str) -> Callable[..., None]:
        kernel = kernels.setdefault(source, f"{name}_kernel_{len(kernels)}")
        code = f"{kernel}({', '.join(f'({each}){{}}' for each in types)});"
        return lambda *tensors: observers[-1].add_native(code, *tensors)

    with mock.patch.object(AsyncCompile, "cpp_pybinding", stand_in):
        wrapper = torch._inductor.compile(graph, list(inputs))
    # What the second call shares with the first, it did not allocate: it is a constant.
    for _ in range(2):
        observers.append(_Observer(name, inputs, observers[-1].tensors if observers else {}))
        with observers[-1]:
            wrapper(*inputs)
    return Lowered(kernels, observers[-1].schedule)


class _Observer(OperatorMode):
    """Logs the wrapper's operators without running them: no kernel has filled their inputs."""

    def __init__(self, name: str, inputs: Sequence[Tensor], earlier: dict[int, Tensor]) -> None:
        super().__init__()
        self.schedule = Schedule(name)
        # Keeping a tensor of each storage keeps a later one from taking its identity.
        self.tensors = {storage_of(tensor): tensor for tensor in inputs}
        self._earlier = earlier

    def add_native(self, code: str, *tensors: Tensor) -> None:
        self.schedule.add(NativeCall(code, tuple(map(self._view, tensors))))

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if operator.is_view:
            return operator(*args, **kwargs)
        if operator in _PRODUCTS and (code := product_code(kwargs["out"], *args)):
            self.add_native(code, kwargs["out"], *args)
            return kwargs["out"]
        if operator._schema.is_mutable:
            result, made = kwargs.get("out", args[0]) if operator._schema.returns else None, []
        else:
            with FakeTensorMode(allow_non_fake_inputs=True):
                shaped = operator(*args, **kwargs)
            result = tree_map_only(Tensor, _allocate_like, shaped)
            made = tree_leaves(result)
        views = tree_map_only(Tensor, self._view, (args, kwargs, tuple(made)))
        self.schedule.add(Call(str(operator), *views))
        return result

    def _view(self, tensor: Tensor) -> View:
        key = storage_of(tensor)
        if key not in self.tensors:
            self.tensors[key], storage = tensor, tensor.untyped_storage()
            is_constant = key in self._earlier
            self.schedule.buffers.append(bytes(storage) if is_constant else storage.nbytes())
        geometry = ((*tensor.shape,), tensor.stride(), int(tensor.storage_offset()))
        return View(
            list(self.tensors).index(key),
            tensor.dtype,
            *geometry,
            tensor.is_conj(),
            tensor.is_neg(),
        )


def _allocate_like(fake: Tensor) -> Tensor:
    return torch.empty_strided(fake.shape, fake.stride(), dtype=fake.dtype)
