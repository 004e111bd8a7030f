"""How much a Python-bound loop slows when it logs 2,000 metrics and 500 rollouts a second.

The loop and the SDK's threads share one core, and the server has the others. Stretches with and without
logging alternate, since a shared machine's speed drifts. While the loop runs alone, a stand-in gives the
server the same work, since a busy core slows its neighbours.
"""

import os
import random
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import rollscope
from tests.bench.report import figure, row
from tests.support.processes import Server

_METRICS = {f"env{n % 40}/part{n // 40}/mean": random.Random(n).random() for n in range(2000)}
_ROLLOUTS, _PAIRS, _SECONDS = 500, 7, 3


def _work():
    total = 0
    for n in range(2000):
        total += n * n % 7


def _rest():
    time.sleep(0.01)


def _stretch(url, spool, steps, work=_work):
    """A second for each step. Gives rounds of work a second, and the share of the core that the work had."""
    handle = url and rollscope.init("loop" if work is _work else "stand-in", url, role="worker", spool=spool)
    assert not handle or handle.flush(60)
    began = time.perf_counter()
    rounds = sent = working = 0
    total = _ROLLOUTS * len(steps) if handle else 0
    while (now := time.perf_counter() - began) < len(steps) or sent < total:
        while sent < min(now * _ROLLOUTS, total):
            step = steps[sent // _ROLLOUTS]
            if sent % _ROLLOUTS == 0:
                handle.step(step, _METRICS)
            handle.rollout(
                step, f"p{sent // 8}", id=f"{step}-{sent}", dataset="code", reward=sent % 3 / 2,
                passed=sent % 3 == 2, prompt_tokens=200, response_tokens=900 + sent,
            )  # fmt: skip
            sent += 1
        before = time.thread_time()
        work()
        working += time.thread_time() - before
        rounds += 1
    if handle:
        background = time.process_time() - time.thread_time()
        assert handle.flush(60)
        now += time.process_time() - time.thread_time() - background  # What was still queued counts too.
        handle.close()
    return rounds / now, working / now


def run(repeats):
    cores = os.sched_getaffinity(0)
    mine, slower, taken = {min(cores)}, [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        Server("serve", "--data", folder, preexec_fn=lambda: os.sched_setaffinity(0, cores - mine)) as server,
        ProcessPoolExecutor(1, get_context("fork"), os.sched_setaffinity, (0, cores - mine)) as stand_in,
    ):
        os.sched_setaffinity(0, mine)
        try:
            for repeat in range(repeats):
                pairs = []
                for pair in range(repeat * _PAIRS, (repeat + 1) * _PAIRS):
                    steps = range(pair * _SECONDS + 1, (pair + 1) * _SECONDS + 1)
                    same_work = stand_in.submit(_stretch, server.url, f"{folder}/other", steps, _rest)
                    alone = _stretch(None, None, steps)
                    same_work.result()
                    pairs.append((alone, _stretch(server.url, f"{folder}/spool", steps)))
                slower.append(statistics.median(off[0] / on[0] - 1 for off, on in pairs))
                taken.append(statistics.median(off[1] / on[1] - 1 for off, on in pairs))
        finally:
            os.sched_setaffinity(0, cores)
        stored = server.api.values("loop", "funnel/generated/rollouts")
        assert list(stored.values()) == [_ROLLOUTS] * repeats * _PAIRS * _SECONDS
    title = "A Python-bound loop that logs 2,000 metrics and 500 rollouts a second"
    row(f"{title}: slower by", figure(slower, "%"), "the loop alone", "")
    row("The same, by the processor time taken from it", figure(taken, "%"), "the loop alone", "")
