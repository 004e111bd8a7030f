"""Live hooks for training frameworks: `trl`, `verl` and `slime`. docs/frameworks.md shows each."""
