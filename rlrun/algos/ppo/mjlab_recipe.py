"""The recipe that an mjlab task brings for rsl_rl, in this PPO's terms."""

from typing import Any

from rlrun.core.imports import require

_ACTIVATIONS = {"elu": "elu", "relu": "relu", "tanh": "tanh", "swish": "silu"}


def recipe_of(env_id: str) -> dict[str, Any]:
    require("mjlab", "mjlab")
    from rlrun.sim.mjlab.settings import own_batch_size, training_settings

    runner = training_settings(env_id)
    actor, given = getattr(runner, "actor", None), getattr(runner, "algorithm", None)
    if not (actor and given):
        return {}
    network = {"hidden": list(actor.hidden_dims), "normalize_obs": actor.obs_normalization}
    if actor.activation in _ACTIVATIONS:
        network["activation"] = _ACTIVATIONS[actor.activation]
    settings = {
        "rollout_steps": runner.num_steps_per_env,
        "epochs": given.num_learning_epochs,
        "minibatches": given.num_mini_batches,
        "gamma": given.gamma,
        "gae_lambda": given.lam,
        "clip_ratio": given.clip_param,
        "clip_value": given.clip_param if given.use_clipped_value_loss else None,
        "max_grad_norm": given.max_grad_norm,
        "value_coef": given.value_loss_coef,
        "entropy_coef": given.entropy_coef,
        "scale_rewards": False,
    }
    if (envs := own_batch_size(env_id)) > 1:
        settings["num_envs"] = envs
    return {
        "choose": {
            "policy": "gru" if actor.rnn_type else "mlp",
            "schedule": "adaptive_kl" if given.schedule == "adaptive" else "constant",
        },
        "algo": settings,
        "policy": {
            "mlp": network,
            "cnn": network,
            "gru": network | {"memory": actor.rnn_hidden_dim},
        },
        "optim": {"adamw": {"lr": given.learning_rate, "eps": 1e-8}},
        "schedule": {"adaptive_kl": {"target_kl": given.desired_kl}},
        "with_gaussian": {
            "algo": {"initial_std": (actor.distribution_cfg or {}).get("init_std", 1.0)}
        },
    }
