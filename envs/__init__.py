"""The built-in batched tasks. They are loaded by name, just as a user's own are."""
