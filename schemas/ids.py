"""Run ids."""

import hashlib
import re

RUN_ID = r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}"


def run_id(name: str) -> str:
    """The name itself if it is a valid id. Otherwise its readable part, and a hash that keeps it distinct."""
    if re.fullmatch(RUN_ID, name):
        return name
    readable = re.sub(r"[^A-Za-z0-9._]+", "-", name).strip("-._")[:180] or "run"
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:12]
    return f"{readable}-{digest}"
