"""LAMB (You et al. 2020) as a torch optimizer, with the behaviour of Keras's."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from rlrun.optim.rules import AdamState, adam_direction, clip_factor, descend


class Lamb(torch.optim.Optimizer):
    """Adam's direction, rescaled per tensor so that each step has the norm lr * |w|.

    A tensor that starts near zero therefore barely moves. Put biases and the like in a parameter
    group with `adapt=False` to give them Adam's plain step.

    At most one kind of clipping may be set: `clipnorm` per tensor, `global_clipnorm` over all of
    them, or `clipvalue` per element. The clipped gradient is left in `.grad`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-7,
        weight_decay: float = 0.0,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "clipnorm": clipnorm,
            "clipvalue": clipvalue,
            "global_clipnorm": global_clipnorm,
            "adapt": True,
            "undecayed": (),  # positions in the group, so that they survive state_dict()
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        _check_options(self.defaults | param_group)
        super().add_param_group(param_group)

    def exclude_from_weight_decay(
        self, params: Iterable[Tensor] = (), names: Iterable[str] = ()
    ) -> None:
        """Exempt these tensors, and those whose name contains one of `names`."""
        identities = {id(param) for param in ([params] if isinstance(params, Tensor) else params)}
        fragments = [names] if isinstance(names, str) else list(names)
        if fragments and "param_names" not in self.param_groups[0]:
            raise ValueError("excluding by name needs an optimizer made from named_parameters()")
        for group in self.param_groups:
            excluded = {
                position
                for position, param in enumerate(group["params"])
                if id(param) in identities
                or any(fragment in group["param_names"][position] for fragment in fragments)
            }
            group["undecayed"] = tuple(sorted(excluded.union(group["undecayed"])))

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        with torch.enable_grad():
            loss = closure() if closure else None
        self._clip()
        for group in self.param_groups:
            for position, param in enumerate(group["params"]):
                if param.grad is not None:
                    decay = 0.0 if position in group["undecayed"] else group["weight_decay"]
                    self._update(param, param.grad, group, decay)
        return loss

    def _clip(self) -> None:
        gradients = [
            (group, param.grad)
            for group in self.param_groups
            for param in group["params"]
            if param.grad is not None
        ]
        total_norm = torch.nn.utils.get_total_norm(
            [gradient for group, gradient in gradients if group["global_clipnorm"]]
        )
        for group, gradient in gradients:
            if group["clipnorm"]:
                gradient *= clip_factor(torch.linalg.vector_norm(gradient), group["clipnorm"])
            elif group["global_clipnorm"]:
                gradient *= clip_factor(total_norm, group["global_clipnorm"])
            elif group["clipvalue"]:
                gradient.clamp_(-group["clipvalue"], group["clipvalue"])

    def _update(self, param: Tensor, gradient: Tensor, group: dict[str, Any], decay: float) -> None:
        state = self.state[param]
        before = AdamState(**state) if state else AdamState.zeros(param)
        beta1, beta2 = group["betas"]
        direction, after = adam_direction(gradient, before, beta1, beta2, group["eps"])
        state.update(after._asdict())
        tensors = [(param.numel(), group["adapt"])]
        moved = descend(param.flatten(), direction.flatten(), group["lr"], decay, tensors)
        param.copy_(moved.view(param.shape))


def _check_options(options: dict[str, Any]) -> None:
    for name in ("lr", "eps", "weight_decay"):
        if not options[name] >= 0:
            raise ValueError(f"{name} must be >= 0, got {options[name]}")
    if not all(0 <= beta < 1 for beta in options["betas"]):
        raise ValueError(f"betas must be in [0, 1), got {options['betas']}")
    clips = [n for n in ("clipnorm", "clipvalue", "global_clipnorm") if options[n] is not None]
    if len(clips) > 1:
        raise ValueError(f"at most one kind of clipping can be set, got {' and '.join(clips)}")
    if clips and not options[clips[0]] > 0:
        raise ValueError(f"{clips[0]} must be > 0, got {options[clips[0]]}")
