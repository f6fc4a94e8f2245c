"""The value of the observation that each step led to, which is what GAE bootstraps from."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from rlrun.core.tensors import Tensors


def next_values(
    values: Tensor,
    truncated: Tensor,
    final_inputs: Mapping[str, Tensor],
    critic: Callable[[Tensors], Tensor],
    most_time_outs: int,
) -> Tensor:
    """All tensors begin with [steps, envs]. `final_inputs` are from before any reset.

    Within an episode the answer is the next step's value. So the critic runs only on each env's
    time-outs, of which there are at most `most_time_outs`, and on the rollout's last step.
    """
    is_cut, device = truncated[:-1], truncated.device
    cuts_so_far = is_cut.cumsum(0)
    numbers = torch.arange(most_time_outs + 1, device=device)
    # An env that has run out of time-outs repeats the last step.
    cut_steps = (cuts_so_far <= numbers[:, None, None]).sum(1)
    envs = torch.arange(is_cut.shape[1], device=device)
    inputs = {key: value[cut_steps, envs].flatten(0, 1) for key, value in final_inputs.items()}
    at_cuts = critic(inputs).view_as(cut_steps)
    at_time_outs = at_cuts.gather(0, (cuts_so_far - 1).clamp(min=0))
    return torch.cat([torch.where(is_cut, at_time_outs, values[1:]), at_cuts[-1:]])
