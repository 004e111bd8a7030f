"""The frameworks run in this environment, with Rollscope's base install. The server runs in the usual one."""

import os

import pytest

from tests.support.needs import ROOT
from tests.support.processes import Server, unique

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", TOKENIZERS_PARALLELISM="false")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    program = [ROOT / ".venv" / "bin" / "python", "-m", "rollscope"]
    with Server("serve", "--data", tmp_path_factory.mktemp("data"), program=program) as server:
        yield server


@pytest.fixture
def run(server, tmp_path, monkeypatch):
    """The run that integrations report to."""
    monkeypatch.setenv("ROLLSCOPE_URL", server.url)
    monkeypatch.setenv("ROLLSCOPE_RUN", name := unique())
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return name


@pytest.fixture
def warnings(caplog):
    return lambda: [record.getMessage() for record in caplog.records if record.name == "rollscope"]
