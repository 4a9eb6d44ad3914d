import contextlib

import pytest

from jobtide.api.policy import Policy
from jobtide.scaledjob.local.manifests import Manifests
from jobtide.scaledjob.local.runner import Runner
from jobtide.scaledjob.local.state import private_folder
from jobtide.tools.validate.report import validate_sources
from tests.support.workshop import Workshop


@pytest.fixture
def shop(tmp_path):
    with Workshop(tmp_path) as shop:
        yield shop


@pytest.fixture
def output():
    """Each line that workers have written."""
    return []


@pytest.fixture
def running(shop, output, monkeypatch):
    """`async with running(*manifests) as runner` is `jobtide run` in this process."""
    monkeypatch.setattr("jobtide.scaledjob.local.manifests._SETTLE_S", 0.2)

    @contextlib.asynccontextmanager
    async def start(*manifests):
        if manifests:
            shop.save(*manifests)
        files = Manifests(
            [str(shop.file)], lambda found: validate_sources(found, local=True).findings()
        )
        files.read()
        runner = Runner(files, private_folder(shop.state), lambda _, lines: output.extend(lines))
        async with runner.running(Policy().trusting()):
            yield runner

    return start
