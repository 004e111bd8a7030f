"""The MiMo run, and one with ten times its steps, each into a server of its own."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from rollscope.producers.transports.base import Patient
from rollscope.producers.transports.http import HttpTransport
from tests.bench import mimo
from tests.bench.report import figure, progress, row, table
from tests.support.processes import Server

SIZES = (30, 300)
_SENDERS, _BATCHES_PER_POST, _READS = 4, 16, 15


def load(url, run, steps):
    transport = Patient(HttpTransport(url), 120)
    with ThreadPoolExecutor(_SENDERS) as senders:
        for step in range(1, steps + 1):
            lines = run.step(step)
            posts = [lines[at : at + _BATCHES_PER_POST] for at in range(0, len(lines), _BATCHES_PER_POST)]
            assert not any(sent.refused or sent.rejected for sent in senders.map(transport.send, posts))


def peak_memory(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def _read(server, run, steps, paths):
    """After a rollout and a logged value of the step under way, as a viewer of a live run would ask."""
    at = {"time": run.began(steps + 1), "step": steps + 1}
    logged = {"type": "metrics", **at, "metrics": {"tick": 1}}
    server.api.post(run.name, {"type": "rollout", **at, "group": "g"}, logged)
    began = time.perf_counter()
    for path in paths:
        server.api.http.get(path, headers={"Accept-Encoding": "identity"}).raise_for_status()
    return time.perf_counter() - began


def run(_, sizes=SIZES):
    work, servers, folders, ingest = mimo.Run("mimo"), {}, {}, []
    with ExitStack() as stack:
        for steps in sizes:
            progress(f"Loading {steps} steps")
            folders[steps] = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            servers[steps] = server = stack.enter_context(Server("serve", "--data", folders[steps]))
            began = time.perf_counter()
            load(server.url, work, steps)
            ingest.append([(time.perf_counter() - began) / steps])
            for what, count in (("generated", mimo.GENERATED), ("trained", mimo.TRAINED)):
                assert list(server.api.values("mimo", f"funnel/{what}/rollouts").values()) == [count] * steps
        time.sleep(45)  # Merged parts' sources are deleted by then.
        overview, rolling = ([[] for _ in sizes] for _ in range(2))
        for _ in range(_READS):
            for place, (steps, server) in enumerate(servers.items()):
                overview[place].append(_read(server, work, steps, work.overview()))
                rolling[place].append(_read(server, work, steps, [work.rolling(steps)]))
        memory = [[peak_memory(server)] for server in servers.values()]
        for server in servers.values():
            server.stop()
        disk = [[sum(f.stat().st_size for f in path.rglob("*") if f.is_file())] for path in folders.values()]
    table("The MiMo run", *(f"{steps} steps" for steps in sizes), "Ratio")
    for title, (small, large), unit in (
        ("Ingest, a step", ingest, "s"),
        ("The overview's queries, one after another", overview, "ms"),
        ("A day of rolling values", rolling, "ms"),
        ("The server's peak memory", memory, "MB"),
        ("Disk", disk, "MB"),
    ):
        ratio = statistics.median(large) / statistics.median(small)
        row(title, figure(small, unit), figure(large, unit), figure([ratio], "×"))
