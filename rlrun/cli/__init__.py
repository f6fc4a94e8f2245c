"""The commands. Each parses, calls and prints, and imports torch only once it runs."""
