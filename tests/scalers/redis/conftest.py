import uuid

import pytest


@pytest.fixture
def name():
    return f"q{uuid.uuid4().hex[:12]}"


@pytest.fixture
def client(redis_server):
    with redis_server.client() as opened:
        yield opened


@pytest.fixture
def listed(redis_server, name):
    """The metadata of a list on the shared server."""
    return {"address": redis_server.address, "listName": name}
