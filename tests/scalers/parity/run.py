"""The run itself, which `__main__` hands to pytest once for each harness."""

import contextlib

import pytest

from tests.scalers.parity.compare import Result, compare
from tests.scalers.parity.operators import side_by_side
from tests.support.control_plane import ControlPlane


@pytest.fixture(scope="session")
def parity(pytestconfig):
    return pytestconfig.pluginmanager.get_plugin("parity")


@pytest.fixture(scope="session")
def sides(parity, tmp_path_factory):
    folder, options = tmp_path_factory.mktemp("parity"), parity.options
    with (
        ControlPlane(folder, crds=options.crds, audited=False, controllers=()) as control_plane,
        side_by_side(control_plane, folder, options.beside) as both,
    ):
        yield both


@pytest.fixture
def result(kind, parity):
    parity.results.append(made := Result(kind))
    if kind.parity_skip:
        pytest.skip(kind.parity_skip)
    return made


async def test_parity(result, sides, parity, kind, server, triggers, tmp_path_factory):
    @contextlib.asynccontextmanager
    async def started():
        harness = kind(server, triggers, tmp_path_factory.mktemp("harness"))
        async with harness.stack, contextlib.aclosing(triggers):
            await harness.start()
            yield harness
        triggers.runtime = None

    try:
        await compare(started, sides, result, print if parity.options.verbose else lambda _: None)
    finally:
        if kind.parity_lingers:
            sides[1].operator.kill()
            sides[1].operator.start()
    if faults := result.faults():
        pytest.fail("\n".join(faults), pytrace=False)
