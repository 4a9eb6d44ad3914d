"""What `validate` and `simulate` say of `oncePerWindow`."""

import json

import pytest

from tests.support.cli import jobtide
from tests.support.cron import once
from tests.support.manifests import redis_trigger, scaled_job
from tests.support.workloads import scaled_object

NIGHTLY = once("0 2 * * *", "0 6 * * *", 3)
LEVEL = once("0 9 * * *", "0 17 * * *", 3, oncePerWindow="false")


def ran(command, manifest):
    result = jobtide(command, "-", stdin=json.dumps(manifest))
    return result.exit_code, " ".join((result.stdout + result.stderr).split())


@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
@pytest.mark.parametrize("strategy", ["default", "accurate", "eager"])
def test_no_strategy_earns_a_warning(group, strategy):
    triggers = NIGHTLY, once("0 * * * *", "0 * * * *", 1, oncePerWindow=True)
    manifest = scaled_job(*triggers, group=group, scalingStrategy={"strategy": strategy})
    code, said = ran("validate", manifest)
    assert (code, "spec." in said) == (0, False), said


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (scaled_job(NIGHTLY, minReplicaCount=1), "spec.minReplicaCount: would start more Jobs"),
        (
            scaled_job(redis_trigger(), NIGHTLY),
            "spec.triggers[0]: would start more Jobs than spec.triggers[1] allows with"
            " oncePerWindow; move this trigger to another ScaledJob",
        ),
        (scaled_job(NIGHTLY, LEVEL), "set oncePerWindow here too, or move"),
        (scaled_object(NIGHTLY), "metadata.oncePerWindow: has no meaning for a ScaledObject"),
        (scaled_job(once("0 2 * * *", "0 6 * * *", 3, oncePerWindow="yes")), "use true or false"),
    ],
)
def test_where_it_cannot_hold_it_is_refused(manifest, message):
    code, said = ran("validate", manifest)
    assert (code, message in said) == (1, True), said


def test_there_is_nothing_to_simulate():
    code, said = ran("simulate", scaled_job(NIGHTLY))
    assert (code, "cron counts no messages" in said) == (2, True), said
