import threading
from collections import Counter
from random import Random

import pytest

import rollscope
from tests.support.processes import eventually, until

T = 1_700_000_000


class Load:
    """A trainer and two workers that emit in the background, and keep their own count of it.

    It stops by itself after a fixed number of rounds, if it is not stopped before.
    """

    ROUNDS = 4000

    def __init__(self, run, url, spool):
        self.run, self.rounds = run, 0
        self.trainer = rollscope.init(run, url, spool=spool, time=T)
        self.workers = [
            rollscope.init(run, url, spool=spool, role="worker", cluster=c) for c in ("east", "west")
        ]
        self.rollouts, self.generated, self.trained, self.logged = Counter(), Counter(), Counter(), {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._emit)
        self._thread.start()

    def _emit(self):
        random = Random(0)
        while self.rounds < self.ROUNDS and not self._stop.wait(0.02):
            self.rounds += 1
            step, time = self.rounds // 20 + 1, T + self.rounds
            for worker in self.workers * 3:
                tokens = random.randrange(1000)
                worker.rollout(step, random.randrange(9), response_tokens=tokens, time=time)
                self.rollouts[step] += 1
                self.generated[step] += tokens
            tokens = random.randrange(1, 50)
            self.trainer.trained(step, step - 1, [[1] * tokens], time=time)
            self.trained[step] += tokens
            self.trainer.log({"round": self.rounds}, step=step, time=time)
            self.logged[step] = self.rounds
            self.trainer.spend(1, time=time)

    def go_on(self, rounds=30):
        target = min(self.rounds + rounds, self.ROUNDS)
        until(lambda: self.rounds >= target)

    def seen_by(self, api):
        """Waits until some of it is served, and more is on its way."""
        until(lambda: api.values(self.run, "round"))
        self.go_on()

    def stop(self):
        self._stop.set()
        self._thread.join()

    def check(self, api):
        """Every total ends exactly equal to what was emitted."""
        self.stop()
        for handle in (self.trainer, *self.workers):
            assert handle.close(120)
            assert not any(handle.stats.values())

        def exact():
            assert api.values(self.run, "funnel/generated/rollouts") == self.rollouts
            assert api.values(self.run, "funnel/generated/tokens") == self.generated
            assert api.values(self.run, "funnel/trained/tokens") == self.trained
            assert api.values(self.run, "round") == self.logged
            assert api.get(f"/runs/{self.run}")["cost"]["usd"] == self.rounds
            rolling = api.get(f"/runs/{self.run}/rolling", window=86_400, as_of=T + self.rounds)["series"]
            rate = rolling["throughput/generated_tokens_per_s"]["values"][-1]
            assert round(rate * self.rounds) == self.generated.total()

        eventually(exact, 120)
        assert api.get("/dead-letters", run=self.run)["total"] == 0


@pytest.fixture
def load(run, tmp_path):
    loads = []

    def start(url):
        loads.append(Load(run, url, tmp_path / "spool"))
        return loads[-1]

    yield start
    for each in loads:
        each.stop()
        for handle in (each.trainer, *each.workers):
            handle.close(0)
