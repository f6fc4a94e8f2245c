"""What the user sees in the terminal. Names from configs are always shown as plain text."""
