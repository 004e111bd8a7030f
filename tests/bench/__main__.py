"""`make bench`. docs/performance.md has the results, and how to read them."""

import argparse

from tests.bench import crowd, kafka, latency, peers, scale, soak, trained, training_loop
from tests.bench.report import table

AGAINST_BASELINES = {"loop": training_loop, "trained": trained, "kafka": kafka}
PARTS = {
    "peers": peers,
    **AGAINST_BASELINES,
    "scale": scale,
    "latency": latency,
    "crowd": crowd,
    "soak": soak,
}

parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; all by default")
parser.add_argument("--repeats", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(PARTS)}")
chosen = [name for name in PARTS if name in (arguments.parts or PARTS)]
for name in chosen:
    if name == next((each for each in chosen if each in AGAINST_BASELINES), None):
        table("Work", "Rollscope", "Baseline", "Ratio")
    PARTS[name].run(arguments.repeats)
