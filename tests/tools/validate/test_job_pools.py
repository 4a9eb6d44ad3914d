"""What `validate` finds in JobPools, and in the ScaledJobs that name them."""

import pytest
import yaml
from hypothesis import given, settings

from jobtide.manifests.files import SourceFile
from jobtide.tools.validate.report import validate_sources
from tests.support.damage import damaged
from tests.support.manifests import merged, scaled_job
from tests.support.pools import job_pool, joining_by_annotation

POOL = job_pool(8, ["team-*"])
BY_ANNOTATION = "metadata.annotations.jobtide.sh/options.pool.name"


def findings(*manifests, **options):
    text = yaml.dump_all(manifests, Dumper=yaml.CSafeDumper)
    return validate_sources([SourceFile("f.yaml", text.encode())], **options).findings()


def member(namespace=None):
    return scaled_job(pool={"name": "gpus"}, metadata={"namespace": namespace})


def pool(**spec):
    return merged(POOL, {"spec": spec})


@pytest.mark.parametrize(
    "manifests",
    [
        [POOL],
        [POOL, member("team-a")],
        [POOL, member()],
        [pool(allowedNamespaces=None), member("media")],
    ],
)
def test_a_sound_pool_and_its_members_have_no_finding(manifests):
    assert findings(*manifests) == []


@pytest.mark.parametrize(
    ("manifests", "severity", "field", "words"),
    [
        ([pool(maxJobs=None)], "error", "spec.maxJobs", "is required"),
        ([pool(maxJobs=-1)], "error", "spec.maxJobs", "use 0 or more"),
        ([pool(maxJobs="8")], "error", "spec.maxJobs", "without quotes"),
        ([pool(maxPods=8)], "error", "spec.maxPods", "unknown field"),
        ([pool(allowedNamespaces=[]), member("a")], "error", "spec.pool.name", "does not allow"),
        ([pool(allowedNamespaces=["a, b"])], "error", "spec.allowedNamespaces[0]", "one namespace"),
        ([job_pool(name="x" * 64)], "error", "metadata.name", "1 to 63 characters"),
        ([POOL | {"apiVersion": "keda.sh/v1alpha1"}], "error", "apiVersion", "use jobtide.sh/"),
        ([member()], "warning", "spec.pool.name", "these files have no JobPool gpus"),
        ([POOL, member("media")], "error", "spec.pool.name", "does not allow the namespace media"),
        (
            [scaled_job(metadata=joining_by_annotation())],
            "warning",
            BY_ANNOTATION,
            "no JobPool gpus",
        ),
    ],
)
def test_a_fault_is_named_with_its_field_and_fix(manifests, severity, field, words):
    (finding,) = findings(*manifests)
    assert (finding.severity, finding.field) == (severity, field)
    assert words in finding.message


@pytest.mark.parametrize(
    ("pools", "options", "words"),
    [
        ([POOL], {"namespace": "media"}, "does not allow the namespace media"),
        ([POOL], {"local": True}, "does not allow the namespace default"),
        ([], {"local": True}, "no JobPool gpus"),
    ],
)
def test_where_it_will_run_decides_what_is_an_error(pools, options, words):
    work = merged(member(), scaled_job(container={"command": ["true"]}))
    (error,) = (f for f in findings(*pools, work, **options) if f.severity == "error")
    assert words in error.message


@settings(max_examples=60)
@given(damaged([POOL, member("team-a")]))
def test_a_damaged_pool_gives_findings_with_a_line_and_never_a_crash(manifests):
    assert all(finding.line > 0 for finding in findings(*manifests))
