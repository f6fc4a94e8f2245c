"""The Hydra config tree: `train.yaml`, its groups and the recipes."""
