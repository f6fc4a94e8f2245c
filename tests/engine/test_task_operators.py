"""A task's operators give in fast code what they give eagerly, and fail as softly."""

import pytest
import torch
from torch.nn import functional

from rlrun.engine import Step, compile_steps, configure_cpu, exact_arithmetic
from rlrun.errors import RunError

SIZE = 10_000  # enough for two threads

# Each works while `n` is above 0. The first word of its name begins its message.
FAULTS = {
    "integer floor": lambda n: 100 // n,
    "integer rest": lambda n: 100 % n,
    "integer in place": lambda n: (n + 9).div_(n, rounding_mode="trunc"),
    "assertion": lambda n: torch._assert_async((n > 0).all(), "too far") or n,
    "matrix": lambda n: torch.linalg.inv(n[:, None, None] * torch.eye(2))[:, 0, 0],
    "index of a class": lambda n: functional.one_hot(n - 1, 9)[:, 2],
    "index of a target": lambda n: functional.nll_loss(torch.ones(len(n), 9), n - 1),
}


def task_step(function):
    def call():
        with exact_arithmetic():
            function()

    return Step(call)


def counting_down(*faults):
    """A step whose fourth call fails. The first, second and sixth are compared with eager code."""
    n, results = torch.full((SIZE,), 4), torch.zeros(len(faults), SIZE)

    def function():
        n.sub_(1)
        results.copy_(torch.stack([fault(n).float().expand(SIZE) for fault in faults]))

    return task_step(function)


@pytest.mark.parametrize("name", FAULTS)
def test_what_eager_code_raises_is_reported_with_its_line(name):
    step = counting_down(FAULTS[name])
    fast = compile_steps([step], 1, 1, print, "graph")
    step.run(3)
    fast.read_faults()()
    step.run(1)
    with pytest.raises(RunError, match=rf'An? {name.split()[0]} .*operators.py:\d+ \("{name}"'):
        fast.read_faults()()
    assert fast.failure() is None


@pytest.mark.slow
def test_no_fault_ends_the_process_from_a_thread():
    step = counting_down(*FAULTS.values())
    with configure_cpu(2):
        fast = compile_steps([step], 2, 1, print, "native")
        step.run(4)
    with pytest.raises(RunError, match="divided by zero"):
        fast.read_faults()()


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["native", "fused"])
def test_arithmetic_that_is_exact_eagerly_stays_so(backend):
    radius, reach, time = torch.linspace(0.5, 1.5, 99), torch.zeros(99), torch.zeros(99)
    results = torch.zeros(5, 99)

    def function():
        chord = (radius**2 - reach.minimum(radius) ** 2).sqrt()
        phases = time // 0.1, time // -0.1, 7.0 // time, time.div(reach, rounding_mode="floor")
        results.copy_(torch.stack([chord, *phases]).nan_to_num(-1))

    step = task_step(function)
    fast = compile_steps([step], 1, 1, print, backend)
    step.run(2)
    reach.fill_(2)
    time.copy_(torch.arange(-49, 50) / 10)
    step.run_eagerly()
    expected = results.clone()
    step.run(1)
    assert fast.failure() is None and torch.equal(results, expected)
