"""What a FailureLog says, and what it keeps."""

import asyncio

from structlog.testing import capture_logs

from jobtide.runtime.failures import FailureLog
from tests.fault_simulation.virtual_time import virtual


@virtual
async def test_it_warns_once_of_what_keeps_failing_and_forgets_what_is_no_longer_tried():
    failures = FailureLog("cannot record events", "namespace")
    with capture_logs() as logs:
        for minute in range(100):
            failures.failed("stays", "forbidden")
            failures.failed(f"deleted-{minute}", "it is being terminated")
            await asyncio.sleep(61)
        assert len(failures._failing) == 11
        failures.worked("stays")
        failures.failed("stays", "forbidden")
    assert [each["namespace"] for each in logs].count("stays") == 2
