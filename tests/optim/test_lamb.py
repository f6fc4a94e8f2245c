import copy

import pytest
import torch

from rlrun.optim import Lamb


def stepped(weight, gradients, prepare=lambda optimizer, param: None, **options):
    param = torch.nn.Parameter(torch.tensor(weight))
    optimizer, history = Lamb([("dense.bias", param)], **options), []
    prepare(optimizer, param)
    for gradient in gradients:
        param.grad = torch.tensor(gradient)
        optimizer.step()
        history.append(param.tolist())
    return history, param


def test_one_step_matches_keras():
    (after,), _ = stepped([1.0, 2, 3, 4], [[1.0, 6, 7, 2]], lr=0.5)
    assert after == pytest.approx([-0.369306, 0.630694, 1.630694, 2.630694], abs=1e-5)


def test_five_steps_match_keras():
    history, _ = stepped([1.0] * 10, [[0.01] * 10] + [[0.1 * i for i in range(1, 11)]] * 4)
    firsts = [0.999, 0.997944, 0.996918, 0.995904, 0.994896]
    assert [weights[0] for weights in history] == pytest.approx(firsts, abs=2e-6)
    assert history[-1][9] == pytest.approx(0.995043, abs=2e-6)


@pytest.mark.parametrize(
    ("exclude", "expected"),
    [
        (lambda optimizer, _: optimizer.exclude_from_weight_decay(names=["kernel"]), 1.9760959),
        (lambda optimizer, _: optimizer.exclude_from_weight_decay(names=["bias"]), 2),
        (lambda optimizer, param: optimizer.exclude_from_weight_decay([param]), 2),
    ],
)
def test_weight_decay_and_exclusion(exclude, expected):
    history, _ = stepped(2.0, [0.0] * 3, exclude, lr=1, weight_decay=0.004)
    assert history[-1] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("clip", "left"), [("clipnorm", 0.707107), ("clipvalue", 1)])
def test_the_clipped_gradient_is_left_behind(clip, left):
    _, param = stepped([0.0, 0], [[100.0, 100]], **{clip: 1})
    assert param.grad.tolist() == pytest.approx([left, left], abs=1e-6)


def test_global_clipping_scales_all_tensors_together():
    params = [torch.nn.Parameter(torch.zeros(1)) for _ in range(2)]
    params[0].grad, params[1].grad = torch.tensor([30.0]), torch.tensor([40.0])
    Lamb(params, global_clipnorm=1).step()
    assert [param.grad.item() for param in params] == pytest.approx([0.6, 0.8])


@pytest.mark.parametrize(
    "options", [{"clipnorm": 1, "clipvalue": 1}, {"lr": -1}, {"betas": (1, 0)}]
)
def test_bad_options_raise(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Lamb([torch.nn.Parameter(torch.zeros(1))], **options)


def step_on(model, optimizer):
    optimizer.zero_grad()
    model(torch.arange(6.0).view(2, 3)).square().sum().backward()
    optimizer.step()


def test_without_adaptation_it_is_adamw():
    ours = torch.nn.Linear(3, 2)
    theirs, options = copy.deepcopy(ours), {"lr": 0.1, "eps": 1e-7, "weight_decay": 0.1}
    lamb = Lamb([{"params": ours.parameters(), "adapt": False}], **options)
    adamw = torch.optim.AdamW(theirs.parameters(), **options)
    for _ in range(5):
        step_on(ours, lamb), step_on(theirs, adamw)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_the_state_round_trips():
    model = torch.nn.Linear(3, 2)
    optimizer = Lamb(model.named_parameters(), lr=0.1, weight_decay=0.5)
    optimizer.exclude_from_weight_decay(names=["bias"])
    step_on(model, optimizer)
    torch.save(optimizer.state_dict(), "state.pt")
    twin = copy.deepcopy(model)
    restored = Lamb(twin.named_parameters())
    restored.load_state_dict(torch.load("state.pt", weights_only=True))
    step_on(model, optimizer), step_on(twin, restored)
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=0)
