"""The typed config, and how Hydra's files and overrides become one."""
