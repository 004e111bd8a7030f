"""What some tests need from the machine. Without it they skip, or fail under CI=true."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def missing(reason):
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"{reason}, and CI may not skip")
    pytest.skip(reason)


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        missing(f"../shared/data/{name} is absent")
    return path


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        missing(f"{names[0]} is not on PATH")
    return found
