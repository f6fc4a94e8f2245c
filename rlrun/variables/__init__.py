"""Finds, saves and sets aside the state that a user's code keeps in Python variables."""
