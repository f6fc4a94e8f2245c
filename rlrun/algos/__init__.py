"""The learning algorithms. Each meets the contract in `rlrun.algos.contract`."""
