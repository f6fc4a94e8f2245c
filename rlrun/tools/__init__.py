"""What can be done with runs and envs besides training: one folder for each command."""
