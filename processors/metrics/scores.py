"""The sampling error of a benchmark score."""

import math
from collections.abc import Iterable


def full_marks(scores: Iterable[float]) -> float | None:
    """1 where a benchmark's scores read as fractions, 100 as percentages, and None where they are no rate."""
    finite = [score for score in scores if math.isfinite(score)]
    if not finite or min(finite) < 0 or max(finite) > 100:
        return None
    return 1 if max(finite) <= 1 else 100


def standard_error(score: float, problems: int | None, full: float | None) -> float | None:
    """√(p(1 − p) / problems), with p pulled in from 0 and 1, where it would claim no error."""
    if not problems or not full or not math.isfinite(score):
        return None
    rate = (score / full * problems + 0.5) / (problems + 1)
    return full * math.sqrt(rate * (1 - rate) / problems)
