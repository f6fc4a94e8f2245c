"""Helpers for dicts of tensors whose first dimension is the env."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]


def as_tensors(settings: object, *names: str) -> Tensors:
    """The named settings, except None, as tensors. Their values then stay out of compiled code."""
    values = {name: getattr(settings, name) for name in names}
    return {name: torch.tensor(value) for name, value in values.items() if value is not None}


def cpu_copies(tensors: Mapping[str, Tensor]) -> Tensors:
    return {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}


def per_row(values: Tensor, like: Tensor) -> Tensor:
    """View [envs] `values` so that they broadcast over the rows of `like`."""
    return values.view(-1, *[1] * (like.dim() - 1))


def join_columns(parts: Sequence[Tensor]) -> Tensor:
    """`torch.cat` along dimension 1, without the copy when there is just one part."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim=1)


def select_rows(mask: Tensor, chosen: Mapping[str, Tensor], rest: Mapping[str, Tensor]) -> Tensors:
    """Take each env's row from `chosen` where `mask` holds, and otherwise from `rest`."""
    return {key: torch.where(per_row(mask, old), chosen[key], old) for key, old in rest.items()}


def lasting_zeros(like: Tensor, *leading: int) -> Tensor:
    """Zeros of shape [*leading, *like.shape], for a step to make on its first call and keep."""
    with torch.inference_mode(False):  # or no step outside that mode could write to it
        return torch.zeros((*leading, *like.shape), dtype=like.dtype, device=like.device)


def lasting(values: Sequence[float], device: torch.device) -> Tensor:
    """A constant, for a step to make on its first call and keep."""
    with torch.inference_mode(False):
        return torch.tensor(values, device=device).clone()


def borrow(module: nn.Module, **others: nn.Module) -> None:
    """Give a module attributes that another owner saves."""
    vars(module).update(others)


def shortcut_lookups(module: nn.Module) -> None:
    """Make its buffers and submodules plain attributes too. They must never be rebound after this.

    `nn.Module` finds them through `__getattr__`, which costs an eager step 1 µs each time.
    """
    vars(module).update(module._buffers, **module._modules)


class Buffers(nn.Module):
    """A dict of tensors that keep their addresses and are saved with their owner."""

    def __init__(self, initial: Mapping[str, Tensor], is_saved: bool = True) -> None:
        super().__init__()
        self.tensors: Tensors = {
            key: value.clone(memory_format=torch.contiguous_format)
            for key, value in initial.items()
        }
        for key, tensor in self.tensors.items():
            # The prefix keeps a key such as "type" clear of nn.Module's attributes.
            self.register_buffer("at_" + key.replace(".", "_"), tensor, persistent=is_saved)

    def clear(self) -> None:
        for tensor in self.tensors.values():
            tensor.zero_()

    def assign(self, values: Mapping[str, Tensor]) -> None:
        for key, tensor in self.tensors.items():
            tensor.copy_(values[key])
