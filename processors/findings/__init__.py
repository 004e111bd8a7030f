"""Rules that explain a run."""
