"""Losses, networks, distributions and algorithms from outside the package."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
import torch
from scipy import stats

import rlrun
from harness import ROOT, algorithm_of, assert_same_run, cli, task, weights_of
from interruptions import train_with_a_stop
from rlrun.config.compose import compose
from rlrun.core.noise import Noise, Random
from rlrun.engine import backends
from rlrun.engine.checking import Built
from rlrun.errors import RunError, UsageError
from rlrun.runs.folder import find_runs

GENTLE = "algo=custom algo.target=gentle_ppo:GentlePPO"
RESIDUAL = "policy=custom policy.target=residual:Residual"
CEM = "algo=custom algo.target=cem:CEM policy=linear"
REINFORCE = "algo=custom algo.target=reinforce:Reinforce"
MISTAKEN = "algo=custom algo.target=extensions:Mistaken"
BETA = "policy.distribution=extensions:Beta"
NET = "policy=custom policy.target=extensions:Net"
BANDIT = f"{task('Bandit')} +env.kwargs.discrete=false"


@pytest.fixture(autouse=True)
def examples(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/examples")


@pytest.mark.parametrize(
    ("overrides", "goal"),
    [
        (f"{GENTLE} env=pendulum", -200),
        (f"{RESIDUAL} env=cartpole", 475),
        (f"{RESIDUAL} env=cartpole algo=ars +policy.kwargs.width=8", 475),
        (f"{CEM} env=cartpole", 475),
        (f"{REINFORCE} env=cartpole", 475),
        pytest.param(f"{BETA} env=pendulum", -250, marks=pytest.mark.slow),
    ],
)
def test_each_example_trains_to_its_score(overrides, goal):
    run = rlrun.train(
        f"{overrides} compile=false stop_at_return={goal * 0.95 if goal < 0 else 500}"
    )
    assert run.summary["return_mean"] >= goal


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [f"{GENTLE} {RESIDUAL} {BETA} threads=2", f"{CEM} {RESIDUAL} +policy.kwargs.width=8"],
)
def test_all_of_it_compiles_and_resumes_exactly(train, overrides):
    settings = (
        f"{overrides} env=pendulum compile=true steps={40_000 if 'CEM' in overrides else 320}"
    )
    run, stopped = train(settings), train_with_a_stop(settings, after=2)
    assert cli(f"resume {stopped}").status == 0
    assert run.config.backend == stopped.config.backend == "native"
    assert_same_run(run, stopped)


@pytest.mark.parametrize(
    "overrides",
    [
        f"{GENTLE} {NET} {BETA} latency.obs.lag=0..2",
        f"algo=ars {NET} latency.action.lag=1",
        f"{CEM} steps=5000",
        "algo=custom algo.target=extensions:Casual policy=linear steps=1000",
        "algo=custom algo.target=extensions:Assembled policy=linear env=cartpole steps=8000",
        "algo=custom algo.target=extensions:Decays env=pendulum steps=200",
        f"{REINFORCE} policy=gru latency.obs.lag=0..2 steps=16000",
    ],
)
def test_it_resumes_exactly_and_is_evaluated_measured_and_exported(train, overrides):
    run, stopped = train(overrides), train_with_a_stop(overrides, after=2)
    assert "lost" not in cli(f"resume {stopped}").out
    assert_same_run(run, stopped)
    assert cli(f"eval {run} --json").json()["return_mean"] == run.summary["return_mean"]
    if NET in overrides:
        assert cli(f"export {run} --json").json()["largest_error"] < 1e-5
        assert cli(f"margin {run} --episodes 2 --max-lag 1").status == 0


def test_a_subclass_has_its_own_settings_and_all_of_its_bases():
    ours, ppo = (compose(f"{algo} env=cartpole".split()) for algo in (GENTLE, "algo=ppo"))
    own = {"name": "custom", "target": "gentle_ppo:GentlePPO", "effort_coef": 0.01}
    assert ours.plain() == ppo.plain() | {"algo": ppo.plain()["algo"] | own}
    assert compose(f"{GENTLE} env=cartpole recipe=none optim=lamb".split()).optim.lr == 0.01


def test_an_auxiliary_loss_acts_and_is_logged(train):
    efforts = [
        train(f"{GENTLE} {BANDIT} steps=1500 algo.effort_coef={coef}").metrics[-1]["loss/effort"]
        for coef in (0, 30)
    ]
    assert efforts[0] > 20 * efforts[1] > 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("algo=custom", "needs algo.target"),
        ("algo=custom algo.target=extensions:Net", "must be a subclass of rlrun.algos.Algorithm"),
        (f"{GENTLE} algo.effort_coef=-1", "algo.effort_coef=-1 must be greater than or equal to 0"),
        (f"{GENTLE} algo.efort_coef=1", "Did you mean algo.effort_coef"),
        (f"{GENTLE} +algo.efort_coef=1", "Did you mean algo.effort_coef"),
        (f"{GENTLE} algo.minibatches=7", "algo.minibatches=7 must divide"),
        (f"{CEM} algo.elite=99", "must not exceed"),
        (f"{CEM} algo.population=1.5", "algo.population=1.5 must be a whole number"),
        (f"{CEM} algo.population=1e12", "GB of memory"),
        (f"{CEM} schedule=adaptive_kl", "needs a KL"),
        ("algo=custom algo.target=extensions:UsesTheBatch algo.how=column", "one for each sample"),
        (f"{MISTAKEN} algo.how=no_super", "must call super().__init__(setup)"),
        (f"{MISTAKEN} algo.how=only_loss", "must return two things"),
        (f"{MISTAKEN} algo.how=key", "the batch has no returns, only advantage, "),
        (f"{MISTAKEN} algo.how=key", "extensions.py:"),
        (f"{MISTAKEN} algo.how=module", "Declare it in extra_weights()"),
        (f"{MISTAKEN} algo.how=log_std", "already a weight named log_std"),
        (f"{MISTAKEN} algo.how=critic.0.bias", "already a weight named critic.0.bias"),
        ("policy.distribution=extensions:Uninitialized", "call super().__init__(size)"),
        ("policy=custom", "needs policy.target"),
        ("policy=custom policy.target=extensions:Beta", "subclass of torch.nn.Module"),
        (f"{NET} +policy.kwargs.depth=3", "cannot be built as Net(2, 1, depth=3)"),
        (f"{NET} +policy.kwargs.quirk=dropout", "as dropout does"),
        (f"{NET} +policy.kwargs.quirk=noise", "draws random numbers"),
        (f"{NET} +policy.kwargs.quirk=batch_norm", "depends on the other rows"),
        (f"{NET} +policy.kwargs.quirk=centred", "depends on the other rows"),
        (f"{NET} +policy.kwargs.quirk=memory", "changes when it is called"),
        (f"{NET} +policy.kwargs.quirk=unseeded", "differently each time it is built"),
        (f"{NET} +policy.kwargs.quirk=lazy", "lazy layers"),
        (f"{NET} +policy.kwargs.quirk=narrow", "must return a tensor of shape [envs, 1]"),
        ("policy.distribution=extensions:Unsummed", "each result of score() must have the shape"),
        (f"{BETA} env=cartpole", "is for continuous actions"),
        (f"{BETA} algo.noise_correlation=0.5", "has no effect"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(overrides, message):
    result = cli(f"train {overrides} hydra.run.dir=run")
    assert result.status == 2 and message in result.err
    assert not Path("run").exists()


@pytest.mark.parametrize(
    "how",
    [
        "rows",
        "mean",
        "scalar",
        "dormant",
        "roll",
        "softmax",
        "length",
        "sort",
        "cumsum",
        "flip",
        "pairs",
        "gated",
        "warm_roll",
        "place",
    ],
)
def test_a_loss_gives_the_same_steps_for_any_number_of_threads(how):
    settings = f"algo=custom algo.target=extensions:UsesTheBatch algo.how={how} algo.num_envs=80"
    weights = []
    for layout in ("compile=false", "compile=true threads=3"):
        with algorithm_of(f"{settings} optim=sgd {layout}") as ppo:
            ppo.iterate(1)()
            weights.append(ppo.model.weights)
    assert ppo.setup.lanes == (3 if how == "rows" else 0)
    torch.testing.assert_close(*weights, atol=1e-6, rtol=0)


def test_a_number_that_changes_between_steps_is_never_compiled_in(train, monkeypatch, capsys):
    monkeypatch.setattr(backends, "_build", lambda steps, *_: [Built(s.step.run) for s in steps])
    settings = "algo=custom algo.target=extensions:Anneals"
    run = train(f"{settings} compile=true")
    assert "it reads Anneals.weight, which has changed" in capsys.readouterr().out
    assert run.summary["engine"] == "eager"
    assert_same_run(run, train(settings))


def test_what_cannot_be_compiled_is_named_by_its_line(train):
    with pytest.raises(RunError, match=r"`\.item\(\)`.* \(at .*extensions\.py:\d+\)"):
        train(f"{MISTAKEN} algo.how=item compile=true")


@pytest.mark.parametrize("name", ["Net", "Algo"])
def test_a_module_that_fails_as_it_is_imported_is_named_by_its_line(name):
    Path(f"broken_{name}.py").write_text("import math\nmath.tau()\n")
    key = "policy" if name == "Net" else "algo"
    result = cli(f"train {key}=custom {key}.target=broken_{name}:{name}")
    assert result.status == 2 and f"broken_{name}.py:2" in result.err


def test_a_recipes_gaussian_noise_is_left_out_for_another_distribution():
    sweep = "train -m env=mountain_car_continuous steps=1 eval.episodes=1 hydra.sweep.dir=sweep"
    assert cli(f"{sweep} policy.distribution=gaussian,extensions:Beta").status == 0
    noise = {
        run.config.policy.distribution: run.config.algo.noise_correlation
        for run in find_runs(Path("sweep"))
    }
    assert noise == {"gaussian": 0.9, "extensions:Beta": 0}


@pytest.mark.parametrize("policy", ["mlp", "gru"])
def test_a_loss_can_run_the_actor_again_and_still_be_split(policy):
    settings = f"algo=custom algo.target=extensions:Symmetric policy={policy} algo.num_envs=80"
    with algorithm_of(f"{settings} compile=true threads=2") as ppo:
        scalars = ppo.iterate(0)().scalars
    assert ppo.setup.lanes == 2 and scalars["loss/asymmetry"] > 0 and scalars["change"] > 0


@pytest.mark.parametrize(("algo", "owner"), [("ars", "policy"), ("ppo", "model")])
def test_weights_that_are_assigned_reach_the_network(algo, owner):
    with algorithm_of(f"algo={algo}") as algorithm:
        trained = getattr(algorithm, owner)
        trained.weights = torch.full_like(trained.weights, 2)
        assert all((view == 2).all() for view in trained.views.values())
        trained.weights.data = trained.weights.clone()
        with pytest.raises(UsageError, match=r"not to their `\.data`"):
            algorithm.iterate(0)


def test_a_custom_algorithm_is_swept_tuned_and_reported():
    tiny = f"{CEM} env=cartpole steps=1 eval.episodes=2 algo.population=20"
    assert cli(f"train -m {tiny} algo.elite=2,4 hydra.sweep.dir=sweep").status == 0
    assert len(cli("report sweep --json").json()["environments"][0]["groups"]) == 2
    result = cli(f"tune {tiny} --trials 2 --finalists 1 --seeds 1 hydra.sweep.dir=search")
    assert result.status == 0, result.err
    best = rlrun.train("-cd search -cn best").config.algo
    assert best.initial_std != 0.5 and isinstance(best.elite, int)


def test_a_policy_imports_no_class_unless_the_caller_allows_it(train):
    shutil.copy(ROOT / "docs/examples/residual.py", "own_net.py")
    run = train("policy=custom policy.target=own_net:Residual")
    module = sys.modules.pop("own_net")
    with pytest.raises(UsageError, match=r"allow=\['own_net:Residual'\]"):
        rlrun.load_policy(run)
    with pytest.raises(UsageError, match="another kind of policy"):
        train(f"init_from={run}")
    given = rlrun.load_policy(run, allow=[module.Residual])([0.01, 0.0])
    assert "own_net" not in sys.modules
    assert given == rlrun.load_policy(run, allow="own_net:Residual")([0.01, 0.0])

    Path("own_net.py").write_text(Path("own_net.py").read_text().replace("=64", "=8"))
    with pytest.raises(UsageError, match="code has changed"):
        rlrun.load_policy(run, allow=[importlib.reload(sys.modules["own_net"]).Residual])


def test_a_networks_first_weights_follow_the_seed(train):
    first, again, other = (
        weights_of(train(f"{NET} seed={seed} steps=1 optim.lr=1e-20"))["actor.last.weight"]
        for seed in (1, 1, 2)
    )
    assert torch.equal(first, again) and not torch.allclose(first, other, atol=1e-3)


@pytest.mark.parametrize("concentration", [0.2, 1.0, 7.5])
def test_gamma_draws_have_their_distribution(concentration):
    random = Random(Noise(20_000, 1, torch.device("cpu")).draw(0), "test")
    draws = random.gamma(torch.full((20_000, 2), concentration))
    assert stats.kstest(draws.flatten(), "gamma", args=(concentration,)).pvalue > 0.01
