import pytest
import torch

from harness import algorithm_of, assert_same_run, cli, task, weights_of
from rlrun.engine import Step, exact_arithmetic, record
from rlrun.engine.dispatch import OperatorMode


class Products(OperatorMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def call(self, operator, args, kwargs):
        if operator.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.convolution):
            self.seen.add((args[0].dtype, torch.backends.cuda.matmul.allow_tf32))
        return operator(*args, **kwargs)


@pytest.mark.parametrize(
    ("precision", "expected"),
    [
        ("float32", (torch.float32, False)),
        ("tf32", (torch.float32, True)),
        ("bfloat16", (torch.bfloat16, True)),
    ],
)
def test_a_wide_product_has_the_precision_and_an_exact_one_never_does(precision, expected):
    matrix = torch.randn(32, 32, generator=torch.Generator().manual_seed(0))
    network, physics = torch.zeros(2, 32, 32).unbind()

    def simulate():
        with exact_arithmetic():
            physics.copy_(matrix @ matrix)

    steps = [Step(lambda: network.copy_(matrix @ matrix), uses_autograd=True), Step(simulate)]
    for step in steps:
        step.precision = precision
    with Products() as products:
        steps[0].run(1)
    steps[1].run(1)
    assert products.seen == {expected} and not torch.backends.cuda.matmul.allow_tf32
    right = (matrix.double() @ matrix.double()).float()
    torch.testing.assert_close(physics, right, atol=1e-5, rtol=0)
    assert ((network - right).abs().max() > 1e-2) == (precision == "bfloat16")


def test_bfloat16_reaches_both_passes_of_the_networks_and_nothing_that_is_kept():
    with algorithm_of(f"{task('Sensors')} policy.hidden=[16,16]") as ppo:
        ppo.collect()
        update = ppo.learner.steps[0]
        update.precision = "bfloat16"
        with Products() as products:
            recording = record(lambda: update.call(update.lanes[0]))
    assert (torch.bfloat16, True) in products.seen
    assert all(tensor.dtype != torch.bfloat16 for tensor in recording.tensors)
    kinds = [
        "cast" if torch.bfloat16 in call.args else call.operator for call in recording.program.calls
    ]
    for operator in ("aten.convolution.default", "aten.convolution_backward.default"):
        assert kinds[kinds.index(operator) - 1] == "cast"


def test_bfloat16_learns_and_is_scored_in_float32(train):
    settings = f"{task('Bandit')} steps=3000 algo.epochs=4 policy.hidden=[16,16]"
    coarse = train(f"{settings} precision=bfloat16")
    assert coarse.summary["return_mean"] > 0.8
    weights, plain = weights_of(coarse)["actor.1.weight"], weights_of(train(settings))
    assert weights.dtype == torch.float32 and not torch.equal(weights, plain["actor.1.weight"])
    assert cli(f"eval {coarse} --json").json()["return_mean"] == coarse.summary["return_mean"]


def test_a_cpu_has_no_tf32_and_says_so(train, capsys):
    run = train("precision=tf32")
    assert "has no TF32" in capsys.readouterr().out and run.config.precision == "float32"
    assert_same_run(run, train())
