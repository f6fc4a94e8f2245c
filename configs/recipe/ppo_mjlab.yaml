# The task's own network and PPO settings.
computed_by: rlrun.algos.ppo.mjlab_recipe:recipe_of
