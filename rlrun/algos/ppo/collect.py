"""Gathers a rollout: the policy acts, and all that the update needs is stored."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rlrun.algos.ppo.model import CRITIC_HIDDEN, LOG_STD, ActorCritic
from rlrun.config.algo import PpoConfig
from rlrun.frames import CRITIC, VECTOR, Frame
from rlrun.noise import Noise
from rlrun.policy.head import Draws
from rlrun.policy.normalizer import Normalizer, Tally
from rlrun.policy.policy import HIDDEN
from rlrun.rollout.stepper import Stepper
from rlrun.rollout.watchdog import Watchdog
from rlrun.seeds import Stream
from rlrun.sim.contract import Env
from rlrun.team import Team
from rlrun.tensors import Buffers, Tensors, select_rows


class Collector(nn.Module):
    """`inputs` and `rollout` hold the result, each tensor as [steps, envs, ...].

    The normalizers stay frozen until `commit_statistics`, so the update starts from exactly the
    policy that acted.
    """

    def __init__(self, env: Env, model: ActorCritic, config: PpoConfig) -> None:
        super().__init__()
        size, steps, head = env.batch.size, config.rollout_steps, model.policy.head
        # The trainer owns these two and saves them.
        self._parts = (env, model)
        self._noise = Noise(size, steps, env.batch.device)
        self.watchdog = Watchdog(env, "training")
        self._gamma = torch.tensor(config.gamma)

        frame = model.policy.frames.blank(size)
        if env.spec.critic_width:
            frame[CRITIC] = torch.zeros(size, env.spec.critic_width)
        self.frame = Buffers(frame)
        self.memory = Buffers(model.fresh_memory(frame))
        number, flag = torch.zeros(size), torch.zeros(size, dtype=torch.bool)
        self.episode = Buffers({"return": number.double(), "length": number, "discounted": number})
        self._correlation = (
            torch.tensor(config.noise_correlation) if config.noise_correlation else None
        )
        if self._correlation is not None:
            self.exploration = nn.Buffer(torch.zeros(size, head.box_width))

        self.return_statistics = Normalizer([True])
        self._return_tally = Tally(self.return_statistics, steps * size)
        normalizers = {VECTOR: model.policy.normalizer, CRITIC: model.critic_normalizer}
        self._tallies = {key: Tally(each, size) for key, each in normalizers.items() if each}

        self.inputs = _storage(model.inputs(frame, self.memory.tensors), steps)
        self._finals = _storage(self._critic_view(frame), steps)
        self._episodes = _storage(self.episode.tensors, steps)  # each one's sums after each step
        row = dict.fromkeys(("value", "reward"), number)
        row |= {
            "terminated": flag,
            "truncated": flag,
            "outputs": torch.zeros(size, head.width),
            "choice": torch.zeros(size, head.commands.width),
        }
        self.rollout = _storage(row | self._recurrent_states(), steps)
        self.stepper = Stepper(env, self._noise, self.watchdog, self._act, self._record)

    def restart_episodes(self, stream: Stream) -> None:
        env, model = self._parts
        frame = env.reset(Noise(env.batch.size, 1, env.batch.device).draw(*stream))
        self.watchdog.check_first(frame)
        self.frame.assign(frame)
        self.memory.assign(model.fresh_memory(frame))
        self.episode.clear()

    def collect(self, stream: Stream) -> None:
        self.stepper.run(self._noise.draw(*stream).steps)

    def counts(self) -> Tensor:
        """The rollout's steps, and the number, total return and total length of ended episodes."""
        ended = (self.rollout["terminated"] | self.rollout["truncated"]).double()
        totals = [ended, ended * self._episodes["return"], ended * self._episodes["length"]]
        return torch.stack([ended.new_full((), ended.numel()), *(each.sum() for each in totals)])

    def log_probs(self) -> Tensor:
        """Of the choices that were made. All at once, this spares each step a dozen operators."""
        model = self._parts[1]
        outputs, choice = (self.rollout[key].flatten(0, 1) for key in ("outputs", "choice"))
        log_probs, _ = model.policy.head.score(outputs, model.views.get(LOG_STD), choice)
        return log_probs.view_as(self.rollout["value"])

    def next_values(self) -> Tensor:
        """The value of the observation that each step produced, wherever GAE needs it.

        Within an episode that is the next step's value, so only the rest go through the critic.
        """
        model, is_cut = self._parts[1], self.rollout["truncated"][:-1]
        # Each env's cuts are its time-outs in order, and then the rollout's end as often as needed.
        cuts_so_far = is_cut.cumsum(0)
        numbers = torch.arange(self._most_time_outs(is_cut) + 1, device=is_cut.device)
        cut_steps = (cuts_so_far <= numbers[:, None, None]).sum(1)
        envs = torch.arange(is_cut.shape[1], device=is_cut.device)
        finals = {key: value[cut_steps, envs].flatten(0, 1) for key, value in self._finals.items()}
        _, for_critic = model.features(model.views, finals)
        at_cuts, _ = model.critic(model.views, for_critic, finals.get(CRITIC_HIDDEN))
        at_cuts = at_cuts.view_as(cut_steps)
        at_time_outs = at_cuts.gather(0, (cuts_so_far - 1).clamp(min=0))
        within = torch.where(is_cut, at_time_outs, self.rollout["value"][1:])
        return torch.cat([within, at_cuts[-1:]])

    def reward_scale(self, team: Team) -> Tensor:
        """The spread of the discounted return, over this rollout and all earlier ones."""
        self._return_tally.add(self._episodes["discounted"].view(-1, 1))
        self._return_tally.commit(team)
        mean, variance = self.return_statistics.mean[0], self.return_statistics.variance[0]
        # A return that hardly varies would otherwise be magnified without limit.
        return torch.maximum(variance.sqrt(), 0.1 * mean.abs()).clamp(min=1e-12).float()

    def commit_statistics(self, team: Team) -> None:
        for tally in self._tallies.values():
            tally.commit(team)

    def _most_time_outs(self, truncated: Tensor) -> int:
        """Of any one env. A task's time limit bounds it, so no value has to be read."""
        env = self._parts[0]
        if env.is_external:
            return int(truncated.sum(0).max())
        return math.ceil(len(truncated) / env.spec.max_steps) if env.spec.max_steps else 0

    def _act(self) -> None:
        env, model = self._parts
        policy, weights = model.policy, model.views
        frame, memory = self.frame.tensors, self.memory.tensors
        inputs = model.inputs(frame, memory)
        for_actor, for_critic = model.features(weights, inputs)
        outputs, hidden = policy.actor(weights, for_actor, memory.get(HIDDEN))
        value, critic_hidden = model.critic(weights, for_critic, memory.get(CRITIC_HIDDEN))
        choice = policy.head.sample(outputs, weights.get(LOG_STD), self._draws())

        self._store(self.inputs, inputs)
        acted = {"choice": choice, "outputs": outputs, "value": value[:, 0]}
        self._store(self.rollout, acted | self._recurrent_states())
        for key, tally in self._tallies.items():
            tally.add(frame[key])
        memory = policy.remember(memory, frame, choice, hidden)
        self.memory.assign(
            memory if critic_hidden is None else memory | {CRITIC_HIDDEN: critic_hidden}
        )
        env.send(policy.head.command(choice), self._noise)

    def _record(self) -> None:
        env, model = self._parts
        step, memory = env.receive(self._noise), self.memory.tensors
        self.watchdog.watch(step)
        self._store(self._finals, self._critic_view(step.final_frame))
        outcome = {
            "reward": step.reward,
            "terminated": step.terminated,
            "truncated": step.truncated,
        }
        self._store(self.rollout, outcome)

        done = step.done
        self._follow_episodes(step.reward, done)
        self.memory.assign(select_rows(done, model.fresh_memory(step.frame), memory))
        self.frame.assign(step.frame)

    def _follow_episodes(self, reward: Tensor, done: Tensor) -> None:
        episode = self.episode.tensors
        episode["return"] += reward
        episode["length"] += 1
        episode["discounted"].mul_(self._gamma).add_(reward)
        self._store(self._episodes, episode)
        for total in episode.values():
            total.masked_fill_(done, 0)

    def _draws(self) -> Draws:
        head, noise = self._parts[1].policy.head, self._noise
        normal = noise.normal("action", head.box_width) if head.box_width else None
        if normal is not None and self._correlation is not None:
            # An autoregressive process, each of whose values is still a standard normal one.
            fresh_share = (1 - self._correlation**2).sqrt()
            normal = self.exploration.mul_(self._correlation).add_(fresh_share * normal)
        return Draws(
            normal, noise.uniform("action", head.logit_width) if head.logit_width else None
        )

    def _critic_view(self, frame: Frame) -> Tensors:
        """All that the critic would be given if the episode went on from `frame`."""
        memory = self.memory.tensors
        hidden = {CRITIC_HIDDEN: memory[CRITIC_HIDDEN]} if CRITIC_HIDDEN in memory else {}
        return self._parts[1].inputs(frame, memory) | hidden

    def _recurrent_states(self) -> Tensors:
        memory = self.memory.tensors
        return {key: memory[key] for key in (HIDDEN, CRITIC_HIDDEN) if key in memory}

    def _store(self, storage: Tensors, values: Mapping[str, Tensor]) -> None:
        for key, value in values.items():
            storage[key].index_copy_(0, self._noise.row, value[None])


def _storage(row: Mapping[str, Tensor], steps: int) -> Tensors:
    return {key: value.new_zeros(steps, *value.shape) for key, value in row.items()}
