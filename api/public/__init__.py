"""The public view: an app of its own, whose replies are built only from what the operator has listed."""
