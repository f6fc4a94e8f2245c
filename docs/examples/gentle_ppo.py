"""PPO with an auxiliary loss that prefers small actions, and a logged value."""

from rlrun.algos import setting
from rlrun.algos.ppo import PPO


class GentlePPO(PPO):
    class Config(PPO.Config):
        effort_coef: float = setting(0.01, "Weight of the actions' mean square.", ge=0)

    def loss(self, batch, prediction):
        loss, diagnostics = super().loss(batch, prediction)
        effort = prediction.outputs.square().mean(1)  # a value for each sample
        return loss + self.settings.effort_coef * effort, diagnostics | {"loss/effort": effort}
