"""One iteration of PPO: collect, estimate advantages, update."""

import math
from collections.abc import Callable

import torch

from rlrun.algos.contract import Algorithm, Iteration, Setup, Workload
from rlrun.algos.ppo.advantages import gae, normalized
from rlrun.algos.ppo.collect import Collector
from rlrun.algos.ppo.lanes import can_split
from rlrun.algos.ppo.loss import Loss
from rlrun.algos.ppo.model import LOG_STD, ActorCritic, critic_network
from rlrun.algos.ppo.update import Updater
from rlrun.algos.report import Report
from rlrun.config.algo import PpoConfig
from rlrun.config.combinations import check_minibatches, refuse_if_set, sequence_steps
from rlrun.config.optim import LambConfig
from rlrun.config.schema import Config
from rlrun.config.section import settled
from rlrun.engine import Moment, Step
from rlrun.noise import seeded_generator
from rlrun.policy import Policy
from rlrun.policy.weights import WeightLayout
from rlrun.rollout.threads import threads_for
from rlrun.tensors import as_tensors

# The operators in a rollout step without its task, in an update, and in each further GRU step.
_ROLLOUT_OPERATORS, _UPDATE_OPERATORS, _UNROLLED_OPERATORS = 110, 260, 130

# Summing one lane's gradient takes as long as this many rows. A lane needs these multiplications.
_ROWS_PER_SUM, _WORK_PER_LANE = 16, 120_000


class PpoTrainer(Algorithm):
    size_keys = "algo.num_envs or algo.rollout_steps"

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        config, team = setup.config, setup.team
        assert isinstance(config.algo, PpoConfig)
        self._config, self._algo, self._team = config, config.algo, team
        self.policy = setup.policy
        self.env = setup.make_env(self._algo.num_envs // team.size, autoreset=True)
        generator = seeded_generator("cpu", config.seed, "critic")
        self.model = ActorCritic(self.policy, self._algo, self.env.spec.critic_width, generator)
        self.collector = Collector(self.env, self.model, self._algo)
        targets = ("log_prob", "next_value", "advantage", "return")
        self.rollout = self.collector.rollout | {
            key: torch.zeros_like(self.collector.rollout["value"]) for key in targets
        }
        self._discounts = as_tensors(self._algo, "gamma", "gae_lambda")
        loss = Loss(self.model, self.collector.inputs, self.rollout, self._algo)
        self.updater = Updater(self.model, loss, config, self._algo, team)
        self.most_steps = self._algo.num_envs * self._algo.rollout_steps
        self._iteration = torch.zeros((), dtype=torch.float64)
        self._total_iterations = self._iteration + math.ceil(config.steps / self.most_steps)
        self._report = Report(self.collector.watchdog, team)
        self._preparation, self._conclusion = Step(self._prepare_updates), Step(self._conclude)
        self.engine_steps = [self.collector.stepper.step, *self.updater.steps]
        if team.size == 1:  # an engine cannot replay the exchanges between ranks
            self.engine_steps += [self._preparation, self._conclusion]

    @staticmethod
    def workload(config: Config, policy: Policy, ranks: int) -> Workload:
        algo = config.algo
        assert isinstance(algo, PpoConfig)
        check_minibatches(config, algo, ranks)
        if not policy.head.box_width:
            for key in ("algo.initial_std", "algo.noise_correlation"):
                refuse_if_set(algo, key, "continuous actions")
        envs = algo.num_envs // ranks
        samples = envs * algo.rollout_steps
        rows = samples // algo.minibatches
        iterations = math.ceil(config.steps / (samples * ranks))
        unrolled = sequence_steps(config, algo) - 1
        update = (
            algo.epochs * algo.minibatches * (_UPDATE_OPERATORS + unrolled * _UNROLLED_OPERATORS)
        )
        sample_bytes = 2 * policy.input_bytes + 16 * policy.head.width + 8 * algo.epochs + 140
        return Workload(
            envs=envs,
            env_calls=iterations * algo.rollout_steps,
            updates=iterations * algo.epochs * algo.minibatches,
            operators=iterations * (algo.rollout_steps * _ROLLOUT_OPERATORS + update),
            compile_seconds=16 + 2 * unrolled,
            rows_per_call=rows,
            network_rows=iterations * samples * (3 + 6 * algo.epochs),
            # Actor and critic each keep every activation and its gradient.
            bytes=samples * sample_bytes + 16 * rows * policy.activations + 64 * policy.layout.size,
        )

    @staticmethod
    def useful_threads(config: Config, policy: Policy, workload: Workload) -> int:
        if not can_split(config, policy):
            return threads_for(config, policy, workload.rows_per_call)
        work = workload.rows_per_call * WeightLayout(critic_network(policy).weights).size
        # Each lane adds a gradient to sum, so the best number grows as the root of the rows.
        return min(math.isqrt(workload.rows_per_call // _ROWS_PER_SUM), work // _WORK_PER_LANE)

    def operator_threads(self) -> int:
        threads = settled(self._config.threads)
        if not can_split(self._config, self.policy):
            return threads
        # The threads are there for the lanes. A rollout step may be too small for them.
        return min(threads, threads_for(self._config, self.policy, self.env.batch.size))

    @staticmethod
    def output_gain(config: Config) -> float:
        # A LAMB step is a share of the layer's size, so a tiny layer would take long to grow.
        return 0.3 if isinstance(config.optim, LambConfig) else 0.01

    def restart_episodes(self, iteration: int) -> None:
        self.collector.restart_episodes((self._config.seed, "start", self._team.rank, iteration))

    def catch_up(self, steps_done: int, episode_cap: int) -> None:
        self.collector.watchdog.count_from(steps_done // self._algo.num_envs)

    def iterate(self, iteration: int) -> Callable[[], Iteration]:
        device = self.env.batch.device
        stream = (self._config.seed, "train", self._team.rank, iteration)
        started = Moment(device)
        self._iteration.fill_(iteration)
        self.updater.shuffle(seeded_generator(device, *stream, "shuffle"))
        self.collector.collect(stream)
        collected = Moment(device)
        if self.env.is_external:  # then the number of time-outs has no bound, and so no fixed shape
            self.rollout["next_value"].copy_(self.collector.next_values())
        self._preparation.run(1)
        self.updater.learn()
        self._conclusion.run(1)
        return self._report.read(started, collected)

    def _prepare_updates(self) -> None:
        """Estimate the advantages, and move the normalizers for the next rollout."""
        rollout, team = self.rollout, self._team
        if not self.env.is_external:
            rollout["next_value"].copy_(self.collector.next_values())
        rollout["log_prob"].copy_(self.collector.log_probs())
        scale = self.collector.reward_scale(team)
        advantages = gae(
            rollout["reward"] / scale if self._algo.scale_rewards else rollout["reward"],
            rollout["value"],
            rollout["next_value"],
            rollout["terminated"],
            rollout["truncated"],
            **self._discounts,
        )
        rollout["return"].copy_(advantages + rollout["value"])
        rollout["advantage"].copy_(normalized(advantages, team))
        self.collector.commit_statistics(team)
        self.updater.begin(self._iteration, self._total_iterations)

    def _conclude(self) -> None:
        model, returns, means = self.model, self.rollout["return"], self.updater.means()
        model.publish()
        unexplained = (returns - self.rollout["value"]).var(correction=0)
        scalars = means | {
            "train/lr": self.updater.rate.current,
            "train/explained_variance": 1 - unexplained / returns.var(correction=0),
        }
        if LOG_STD in model.views:
            scalars["train/action_std"] = model.views[LOG_STD].exp().mean()
        learned = {"the loss": torch.stack([*means.values()]), "a weight": model.weights}
        self._report.write(self.collector.counts(), scalars, must_be_finite=learned)
