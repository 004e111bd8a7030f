"""Random arguments for `trained`, with the spans that a token-by-token reading gives."""

import math

import numpy as np
import pytest

from tests.support.reference import mismatch_sums


def token_case(seed, rollouts=7, tokens=40):
    random = np.random.default_rng(seed)
    shape = (rollouts, tokens)
    mask = random.random(shape) < random.choice([0, 0.5, 0.9, 1], (rollouts, 1))
    versions = np.where(mask, np.repeat(random.integers(0, 4, (rollouts, 5)), tokens // 5, axis=1), -1)
    rollout = -random.exponential(1, shape).astype(np.float32)
    trainer = (rollout + random.normal(0, 1, shape) * random.choice([0.01, 1, 12], (rollouts, 1))).astype(
        np.float32
    )
    for logprobs, odd in ((rollout, np.nan), (rollout, -np.inf), (trainer, -np.inf)):
        logprobs[random.random(shape) < 0.03] = odd
    return {"versions": versions, "mask": mask, "rollout_logprobs": rollout, "trainer_logprobs": trainer}


def assert_spans(event, case):
    rows = zip(*(array.tolist() for array in case.values()), strict=True)
    for rollout, row in zip(event["rollouts"], rows, strict=True):
        expected = {}
        for version, counted, a, b in zip(*row, strict=True):
            if counted:
                expected.setdefault(version, []).append(
                    b - a if math.isfinite(a) and math.isfinite(b) else None
                )
        assert {span["version"]: span["tokens"] for span in rollout["spans"]} == {
            v: len(d) for v, d in expected.items()
        }
        for span in rollout["spans"]:
            sums, found = (
                mismatch_sums([d for d in expected[span["version"]] if d is not None]),
                dict(span["mismatch"]),
            )
            assert found.pop("over") == sums.pop("over")
            assert found == pytest.approx(sums, rel=1e-9, abs=1e-9)
