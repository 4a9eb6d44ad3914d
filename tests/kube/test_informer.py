"""How often a watch that is forbidden is asked for again."""

import asyncio
from types import SimpleNamespace

import pytest

from jobtide.kube.client import ApiError
from jobtide.kube.informer import Informer
from tests.fault_simulation.virtual_time import virtual


@pytest.mark.parametrize(
    ("optional", "in_an_hour"), [(True, range(60, 90)), (False, range(900, 1200))]
)
@virtual
async def test_a_kind_that_the_operator_can_do_without_is_asked_for_about_once_a_minute(
    optional, in_an_hour
):
    asked = []

    async def request(method, path, **_):
        asked.append(path)
        raise ApiError(403, "forbidden")

    api, store = SimpleNamespace(request=request), SimpleNamespace(listed=lambda *_: None)
    informer = Informer(api, "/things", dict, store, optional=optional)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(informer.run(), 3600)

    assert len(asked) in in_an_hour
    assert informer.settled == optional
