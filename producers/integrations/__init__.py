"""Hooks into training frameworks. None imports its framework, and none lets an error reach it."""
