"""What every layer shares: spaces, observations, actions, tensors, random streams and ranks."""
