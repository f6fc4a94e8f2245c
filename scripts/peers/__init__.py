"""The trainers that rlrun is measured against. They run in `.venv-peers`, without rlrun."""
