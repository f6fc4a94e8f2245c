"""Refuses the mistakes in a loss that would otherwise train silently on the wrong thing."""

from torch import Tensor, nn

from rlrun.core.tensors import Tensors
from rlrun.errors import UsageError


def checked_result(result: object, samples: int) -> tuple[Tensor, Tensors]:
    """Any other shape than one value, or one per sample, would broadcast."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise UsageError("A loss must return two things: the loss, and a dict of diagnostics.")
    loss, diagnostics = result
    for name, value in {"the loss": loss, **diagnostics}.items():
        is_tensor = isinstance(value, Tensor)
        if not is_tensor or value.shape not in ((), (samples,)):
            got = f"the shape {list(value.shape)}" if is_tensor else type(value).__name__
            raise UsageError(
                f"In the loss, {name} must be a tensor with one value, or one for each sample. "
                f"For {samples} samples it has {got}."
            )
    return loss, diagnostics


def check_trains_all(loss: Tensor) -> None:
    """Refuse a loss whose gradient also reaches a parameter that the learner will not update."""
    pending, seen = [loss.grad_fn], set()
    for node in pending:
        if node is None or node in seen:
            continue
        seen.add(node)
        pending += [source for source, _ in node.next_functions]
        leaf = getattr(node, "variable", None)
        if isinstance(leaf, nn.Parameter):
            raise UsageError(
                f"The loss's gradient reaches an nn.Parameter of shape {list(leaf.shape)}, but the "
                "learner trains only its own weights. Declare it in extra_weights(). If it is "
                "fixed, or has an optimizer of its own, use it through detach() or no_grad()."
            )
