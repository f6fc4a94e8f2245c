import pytest
import torch

from rlrun.config.optim import AdamWConfig, LambConfig, SgdConfig
from rlrun.optim import Lamb, create_optimizer
from rlrun.optim.flat import FlatOptimizer


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


def lamb_for(model):
    groups = [
        {"params": [model.weight]},
        {"params": [model.bias], "adapt": False, "weight_decay": 0},
    ]
    return Lamb(groups, lr=0.05, weight_decay=0.3)


@pytest.mark.parametrize(
    ("config", "reference"),
    [
        (
            AdamWConfig(weight_decay=0.3, eps=1e-8),
            lambda m: create_optimizer(m, 0.05, (0.9, 0.999), 0.3),
        ),
        (LambConfig(weight_decay=0.3), lamb_for),
        (
            SgdConfig(weight_decay=0.3),
            lambda m: torch.optim.SGD(m.parameters(), 0.05, weight_decay=0.3),
        ),
    ],
)
def test_the_trainer_steps_as_the_torch_optimizer_does(config, reference):
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 3)
    theirs, weights = reference(model), flat(model.parameters())
    ours = FlatOptimizer(config, [(3, 4), (3,)])
    for _ in range(10):
        for param in model.parameters():
            param.grad = torch.randn_like(param)
        gradient = flat(param.grad for param in model.parameters())
        ours.step(weights, 9 * gradient, torch.tensor(0.05), enabled=torch.tensor(False))
        ours.step(weights, gradient, torch.tensor(0.05))
        theirs.step()
    torch.testing.assert_close(weights, flat(model.parameters()))


def test_create_optimizer_decays_matrices_and_skips_frozen_tensors():
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Linear(3, 4))
    model[1].weight.requires_grad_(False)
    groups = create_optimizer(model, 1e-3, (0.9, 0.95), 0.1).param_groups
    shapes = [(group["weight_decay"], [list(p.shape) for p in group["params"]]) for group in groups]
    assert shapes == [(0.1, [[3, 2]]), (0, [[3], [4]])]
    assert groups[0]["fused"]
