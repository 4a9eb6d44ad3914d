"""Holds the stand-ins to Microsoft's SDKs, and the AMQP client to a real engine."""

import asyncio
import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from tests.scalers.harnesses.azure_eventhub import connection
from tests.scalers.harnesses.azure_queries import AppInsights, DataExplorer, LogAnalytics, Monitor
from tests.support.process import Server, free_port
from tests.support.programs import from_apt, from_pypi

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
SDKS = (
    "azure-applicationinsights==0.1.1",
    "azure-kusto-data==6.0.6",
    "azure-mgmt-monitor==7.0.0",
    "azure-monitor-query==2.0.0",
)


@pytest.fixture(scope="session")
def python_with_sdks():
    return from_pypi(*SDKS)


@pytest.mark.parametrize("kind", [Monitor, AppInsights, LogAnalytics, DataExplorer])
async def test_microsofts_sdk_asks_and_reads_the_same(python_with_sdks, queue):
    await queue.add(7)
    given = json.dumps([queue.type, f"https://127.0.0.1:{queue.port}", queue.keys()])
    command = [python_with_sdks, "-P", HERE / "sdk_reader.py", given]
    env = os.environ | {"REQUESTS_CA_BUNDLE": str(queue.server.ca_file)}
    printed = await asyncio.to_thread(subprocess.check_output, command, env=env)
    theirs = queue.seen[-1]
    assert float(printed) == await queue.count() == 7
    ours = queue.seen[-1]
    assert (ours.method, ours.path.lower()) == (theirs.method, theirs.path.lower())
    assert ours.query.keys() == theirs.query.keys()


@pytest.fixture
def proton_port(tmp_path):
    root, port = from_apt("python3-qpid-proton"), free_port()
    env = {
        "PYTHONPATH": str(root / "usr/lib/python3/dist-packages"),
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, root.glob("usr/lib/*-linux-*"))),
    }
    # The package is built for the system's Python, and brings it along where there is none.
    python = next(root.glob("usr/bin/python3"), "/usr/bin/python3")
    with Server(
        [python, HERE / "proton_hub.py", port],
        log=tmp_path / "log",
        env=env,
        ready=lambda: socket.create_connection(("127.0.0.1", port)).close(),
    ):
        yield port


async def test_the_amqp_client_is_understood_by_qpid_proton(proton_port, triggers, azurite):
    parameters = {
        "connection": connection(f"127.0.0.1:{proton_port}", "work"),
        "storageConnection": azurite.connection_string,
    }
    reading = await triggers.read("azure-eventhub", {"unprocessedEventThreshold": 999}, parameters)
    assert reading.count == sum(10 * number + 1 for number in range(40))
