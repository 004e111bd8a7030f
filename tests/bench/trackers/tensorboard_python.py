"""TensorBoard without its data server, which loads much more slowly but can answer faster."""

from tests.bench.trackers import tensorboard


def open_tracker(folder):
    return tensorboard.open_tracker(folder, "--load_fast=false")
