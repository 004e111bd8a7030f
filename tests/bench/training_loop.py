"""How much a Python-bound loop slows when it logs 2,000 metrics and 500 rollouts a second.

The loop and the SDK's threads share one core, and the server has the others. Seconds with and without
logging alternate, since a shared machine's speed drifts.
"""

import os
import random
import statistics
import tempfile
import time

import rollscope
from tests.bench.report import figure, row
from tests.support.processes import Server

_METRICS = {f"env{n % 40}/part{n // 40}/mean": random.Random(n).random() for n in range(2000)}
_ROLLOUTS, _PAIRS = 500, 15


def _work():
    total = 0
    for n in range(2000):
        total += n * n % 7


def _second(url, spool, step):
    """Rounds of work a second, and the share of that time which the work had the core."""
    handle = url and rollscope.init("loop", url, role="worker", spool=spool)
    assert not handle or handle.flush(60)
    began = time.perf_counter()
    rounds = sent = working = 0
    if handle:
        handle.step(step, _METRICS)
    while (now := time.perf_counter() - began) < 1 or (handle and sent < _ROLLOUTS):
        while handle and sent < min(now * _ROLLOUTS, _ROLLOUTS):
            handle.rollout(
                step, f"p{sent // 8}", id=f"{step}-{sent}", dataset="code", reward=sent % 3 / 2,
                passed=sent % 3 == 2, prompt_tokens=200, response_tokens=900 + sent,
            )  # fmt: skip
            sent += 1
        before = time.thread_time()
        _work()
        working += time.thread_time() - before
        rounds += 1
    if not handle:
        return rounds / now, working / now
    cpu = time.process_time()
    assert handle.flush(60)
    now += time.process_time() - cpu  # What was still queued counts too.
    handle.close()
    return rounds / now, working / now


def run(repeats):
    cores = os.sched_getaffinity(0)
    mine, slower, taken = {min(cores)}, [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        Server("serve", "--data", folder, preexec_fn=lambda: os.sched_setaffinity(0, cores - mine)) as server,
    ):
        os.sched_setaffinity(0, mine)
        try:
            for repeat in range(repeats):
                steps = range(repeat * _PAIRS + 1, (repeat + 1) * _PAIRS + 1)
                pairs = [(_second(None, None, 0), _second(server.url, f"{folder}/spool", s)) for s in steps]
                slower.append(statistics.median(off[0] / on[0] - 1 for off, on in pairs))
                taken.append(statistics.median(off[1] / on[1] - 1 for off, on in pairs))
        finally:
            os.sched_setaffinity(0, cores)
        stored = server.api.values("loop", "funnel/generated/rollouts")
        assert list(stored.values()) == [_ROLLOUTS] * repeats * _PAIRS
    title = "A Python-bound loop that logs 2,000 metrics and 500 rollouts a second"
    row(f"{title}: slower by", figure(slower, "%"), "the loop alone", "")
    row("The same, by the processor time taken from it", figure(taken, "%"), "the loop alone", "")
