"""Running Jobs carry the revision, so a change of these values would make an upgrade a deploy."""

import pytest

from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.api.scaledjob.revision import revision_of
from tests.support.manifests import scaled_job

PLAIN = {"template": {"spec": {"containers": [{"name": "worker", "image": "worker:1"}]}}}


@pytest.mark.parametrize(
    ("job_spec", "revision"),
    [
        pytest.param({}, "44136fa355b3678a", id="empty"),
        pytest.param(PLAIN, "cd31f12d82c9e99c", id="plain"),
        pytest.param({"b": [1, 0.5, True, None], "a": "é\n😀"}, "7c41893b649b3dcf", id="types"),
    ],
)
def test_the_hash_never_changes(job_spec, revision):
    assert revision_of(job_spec) == revision


@pytest.mark.parametrize("group", ["keda.sh", "jobtide.sh"])
def test_a_scaled_job_has_the_revision_of_its_template_as_written(group):
    manifest = scaled_job(group=group, maxReplicaCount=3, metadata={"generation": 7})
    assert parse_scaled_job(manifest).revision == "cd31f12d82c9e99c"


def test_the_order_of_keys_and_null_values_do_not_count():
    container = {"image": "worker:1", "env": None, "name": "worker"}
    assert (
        revision_of({"x": None, "template": {"spec": {"containers": [container]}}})
        == "cd31f12d82c9e99c"
    )


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"args": ["a", "b"]}, {"args": ["b", "a"]}),
        ({"value": 1}, {"value": "1"}),
        ({"emptyDir": {}}, {}),
        ({"backoffLimit": 0}, {}),
    ],
)
def test_everything_else_does(one, other):
    assert revision_of(one) != revision_of(other)
