"""`trained` on 8M tokens, split by lag, against verl's `compute_offpolicy_metrics`. Both on one thread."""

from tests.bench.environments import measure
from tests.bench.report import figure, ratios, row


def run(repeats):
    found = [measure("verl", "-P", "tests/bench/trackers/verl.py") for _ in range(repeats)]
    verl = [each["verl"] for each in found]
    for kind in ("torch", "NumPy"):
        ours = [each[kind] for each in found]
        title = f"`trained` on 8M tokens in {kind}, split by lag"
        row(title, figure(ours, "M/s"), f"verl, {figure(verl, 'M/s')}", figure(ratios(ours, verl), "×"))
