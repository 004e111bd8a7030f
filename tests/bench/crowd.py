"""500 viewers on the public view's live stream, some of them opening the overview, while a run goes on."""

import asyncio
import os
import random
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np

from tests.bench import mimo, scale, traffic
from tests.bench.report import figure, row, table
from tests.support import secrets
from tests.support.processes import Api, Server

_VIEWERS, _READS_A_SECOND, _SECONDS, _STEPS, _RATE = 500, 100, 30, 30, 1000
_PUBLIC = '[runs.mimo]\nmetrics = ["*"]\nbenchmarks = ["*"]\ncost = true\nsampler = true\n'


async def _get(port, path):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    headers = "Host: 127.0.0.1\r\nAccept-Encoding: gzip\r\nConnection: close"
    writer.write(f"GET {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    assert (status := await reader.readline()).split()[1] == b"200", status
    return reader, writer


async def _watch(port, updates, viewer):
    reader, writer = await _get(port, "/api/v1/stream")
    try:
        while chunk := await reader.read(65536):
            updates[viewer] += chunk.count(b"event: run")
    finally:
        writer.close()


async def _read(port, path, due):
    """Counted from when it was due, so that a slow reply cannot thin out the requests behind it."""
    reader, writer = await _get(port, path)
    await reader.read()
    writer.close()
    return time.perf_counter() - due


async def _crowd(server, work, step):
    port, updates, noise = int(server.url.rpartition(":")[2]), [0] * _VIEWERS, random.Random(0)
    viewers = [asyncio.create_task(_watch(port, updates, viewer)) for viewer in range(_VIEWERS)]
    for path in work.overview():  # The first look at a run reads every step's workers.
        await _read(port, path, 0)
    with httpx.Client(base_url=server.url, headers=secrets.bearer(secrets.ADMIN), timeout=60) as http:
        ingest = asyncio.create_task(
            asyncio.to_thread(traffic.delays, server.url, Api(http), "mimo", _RATE, {step: _RATE * _SECONDS})
        )
        reads, due = [], time.perf_counter()
        while not ingest.done():
            due += noise.expovariate(_READS_A_SECOND)
            await asyncio.sleep(due - time.perf_counter())
            reads.append(asyncio.create_task(_read(port, noise.choice(work.overview()), due)))
    seconds = await asyncio.gather(*reads)
    assert not any(viewer.done() for viewer in viewers), "a stream ended"
    for viewer in viewers:
        viewer.cancel()
    return *np.percentile(seconds, [50, 99]), np.percentile(await ingest, 99), min(updates)


def run(repeats):
    work = mimo.Run("mimo")
    with tempfile.TemporaryDirectory() as folder:
        (listing := Path(folder) / "public.toml").write_text(_PUBLIC)
        environment = {**os.environ, "ROLLSCOPE_ADMIN_TOKEN": secrets.ADMIN}
        with Server("serve", "--data", f"{folder}/data", "--public", listing, env=environment) as server:
            os.environ["ROLLSCOPE_TOKEN"] = secrets.ADMIN
            try:
                scale.load(server.url, work, _STEPS)
                found = [asyncio.run(_crowd(server, work, _STEPS + 1 + n)) for n in range(repeats)]
            finally:
                del os.environ["ROLLSCOPE_TOKEN"]
    table("Viewers", "Read, median", "Read, p99", "SDK call to API reply, p99", "Fewest updates to a viewer")
    units = ("ms", "ms", "s", f"in {_SECONDS} s")
    row(
        str(_VIEWERS),
        *(figure(each, unit) for each, unit in zip(zip(*found, strict=True), units, strict=True)),
    )
