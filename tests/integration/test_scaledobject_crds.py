"""What a real API server keeps of a ScaledObject, and what it refuses."""

import pytest

from jobtide.api.groups import GROUPS
from jobtide.api.scaledobject.parse import parse_scaled_object
from jobtide.manifests.problems import SpecError
from tests.support.kube_client import ApiError, tolerating
from tests.support.kubectl import kubectl
from tests.support.scaled_objects import ACCEPTED, REFUSED, STORED_BY_KEDA, changed, scale_down


@pytest.fixture(params=GROUPS)
def group(request):
    return request.param


def test_what_keda_accepts_is_stored_as_it_was_written(kube, group):
    for case, changes in (ACCEPTED | {"a bare tolerance": scale_down(tolerance=0.05)}).items():
        manifest = changed(group, **changes)
        stored = kube.create(manifest, dryRun="All", fieldValidation="Strict")
        assert stored["spec"] == manifest["spec"], case
        assert parse_scaled_object(stored).warnings == (), case


def test_what_kedas_webhook_refuses_is_refused_by_the_server_or_else_by_the_parser(kube, group):
    by_server = set(REFUSED)
    for case, (changes, field) in REFUSED.items():
        with tolerating(422):
            stored = kube.create(changed(group, **changes), dryRun="All")
            by_server.remove(case)
            with pytest.raises(SpecError) as raised:
                parse_scaled_object(stored)
            assert [problem.field for problem in raised.value.problems] == [field], case
    assert by_server >= {"min above max", "min above the default max", "max 0", "no triggers"}


@pytest.mark.parametrize("changes", [c for c, _ in STORED_BY_KEDA.values()], ids=STORED_BY_KEDA)
def test_only_keda_sh_admits_all_that_kedas_crd_may_have_stored(kube, changes):
    stored = kube.create(changed("keda.sh", **changes))
    assert kube.patch(stored, {"spec": {"maxReplicaCount": 5}})["spec"]["maxReplicaCount"] == 5
    with pytest.raises(ApiError) as raised:
        kube.create(changed("jobtide.sh", **changes))
    assert raised.value.status == 422


def test_status_keeps_every_field_and_kubectl_shows_kedas_columns(control_plane, kube, group):
    conditions = {"Ready": "True", "Active": "False", "Fallback": "Unknown", "Paused": "False"}
    status = {
        "replicas": 3,
        "busy": 1,
        "backlog": 2**53,
        "hpaName": "keda-hpa-work",
        "scaleTargetKind": "apps/v1.Deployment",
        "triggersTypes": "redis",
        "authenticationsTypes": "login",
        "health": {"s0-redis-work": {"numberOfFailures": 0, "status": "Happy"}},
        "scaleTargetGVKR": {"group": "apps", "version": "v1"},
        "conditions": [{"type": kind, "status": value} for kind, value in conditions.items()],
    }
    stored = kube.create(changed(group, minReplicaCount=2, maxReplicaCount=9))
    assert kube.patch(stored, {"status": status}, subresource="status")["status"] == status

    shown = kubectl(control_plane, "get", f"so.{group}", "-n", kube.namespace)
    row = dict(zip(*map(str.split, shown.splitlines()), strict=True))
    del row["AGE"]
    assert row == {name.upper(): value for name, value in conditions.items()} | {
        "NAME": "work",
        "SCALETARGETKIND": "apps/v1.Deployment",
        "SCALETARGETNAME": "work",
        "MIN": "2",
        "MAX": "9",
        "REPLICAS": "3",
        "BUSY": "1",
        "BACKLOG": str(2**53),
        "TRIGGERS": "redis",
        "AUTHENTICATIONS": "login",
    }
