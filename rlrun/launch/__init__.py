"""From a command line to running jobs: one run, a local sweep, or a cluster's."""
