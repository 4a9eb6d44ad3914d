"""What follows the path of a server's URL must not swallow the path that a trigger adds."""

import pytest

from tests.scalers import test_dynatrace, test_predictkube, test_sumologic
from tests.scalers.harnesses import forgejo, pulsar, solace


@pytest.mark.parametrize(
    ("kind", "key"),
    [
        (forgejo.Forgejo, "address"),
        (pulsar.Pulsar, "adminURL"),
        (solace.SolaceDirect, "solaceSempBaseURL"),
        (test_dynatrace.DynatraceDql, "host"),
        (test_dynatrace.DynatraceMetrics, "host"),
        (test_predictkube.PredictKube, "prometheusAddress"),
        (test_sumologic.SumoLogs, "host"),
    ],
)
async def test_a_query_and_a_fragment_are_dropped(queue, key):
    await queue.add(2)
    assert await queue.count(**{key: f"http://127.0.0.1:{queue.port}/?a=1#b"}) == 2
