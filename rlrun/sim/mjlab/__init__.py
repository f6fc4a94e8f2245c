"""mjlab tasks."""
