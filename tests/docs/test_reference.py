"""The reference names all that there is."""

import ast
import re

import pytest

from docs.generate import fields, metrics
from docs.generate.pages import PAGES, text_of
from jobtide.operator.scrape import scrape
from tests.support.cli import jobtide
from tests.support.examples import ROOT
from tests.support.manual import page
from tests.tools.explain.object_reports import object_report
from tests.tools.explain.reports import operator_with, report

SOURCE = ROOT / "src" / "jobtide"
# These read Kubernetes' own reasons, or name the findings of `explain` or the causes of a failure.
OTHER_VOCABULARIES = (
    "controller/explanation.py",
    *("scaledjob/planner/verdicts.py", "scaledjob/local/job_status.py"),
    *("scaledjob/kube/", "scaledjob/explanation/", "scaledobject/explanation/"),
)
NOT_REASONS = {
    *("ScaledJob", "TriggerAuthentication", "ClusterTriggerAuthentication"),
    *("CloudEventSource", "ClusterCloudEventSource"),
    *("ConfigMap", "SubjectAccessReview", "TokenReview", "NonIndexed", "OnFailure"),
    *("APIResourceList", "ExternalMetricValueList", "ReplicaSet", "StatefulSet"),
    *("AverageValue", "ContainerResource", "ScalingActive", "FallbackToLogsOnError"),
}
# The source puts these together from two words.
JOINED = {
    "KEDAScalers": ("Started", "Stopped"),
    "KEDAScaleTarget": ("Activated", "Deactivated", "ActivationFailed", "DeactivationFailed"),
    "ScaledJob": ("Deleted",),
    "ScaledObject": ("Deleted",),
    "TriggerAuthentication": ("Added", "Updated", "Deleted"),
    "ClusterTriggerAuthentication": ("Added", "Updated", "Deleted"),
}


def names_in(name):
    return set(re.findall(r"`([A-Z]\w+)`", page(name)))


def words_in_source(*left_out):
    """The capitalised strings in the packages that write conditions and events."""
    packages = ("scaledjob", "scaledobject", "controller", "operator")
    files = [file for package in packages for file in (SOURCE / package).rglob("*.py")]
    return {
        node.value
        for file in (*files, SOURCE / "api/scaledobject/names.py")
        if not str(file.relative_to(SOURCE)).startswith(left_out)
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and re.fullmatch("'[A-Z][A-Za-z]+'", repr(node.value))
    }


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_a_generated_page_is_current(path):
    assert path.read_text() == text_of(path), "run `make docs`"


async def test_the_metrics_are_those_that_are_served():
    body = await scrape(operator_with(report(), object_report(), metrics.SOURCE))
    text = b"".join(body.plain()).decode()
    served = set(re.findall(r"# TYPE ((?:jobtide|keda)_\w+)", text))
    assert set(re.findall(r"`((?:jobtide|keda)_\w+)`", page("reference/metrics.md"))) == served


def test_the_alerts_are_those_that_are_shipped():
    rules = (ROOT / "deploy" / "monitoring" / "alerts.yaml").read_text()
    named = re.findall(r"`(Jobtide\w+)`", page("guides/operations.md"))
    assert set(named) == set(re.findall(r"alert: (\w+)", rules))


@pytest.mark.parametrize("command", re.findall(r"(?m)^  ([a-z]+)  ", jobtide("--help").stdout))
def test_every_flag_is_there(command):
    flags = re.findall(r"^  (--?[\w-]+)", jobtide(command, "--help").stdout, re.MULTILINE)
    section = page("reference/commands.md").split(f"## jobtide {command}\n")[1].split("\n## ")[0]
    assert {flag for flag in flags if f"`{flag}" not in section} == {"-h"}


def test_every_reason_of_a_condition_or_an_event_is_there():
    words = words_in_source(*OTHER_VOCABULARIES) - NOT_REASONS - set(JOINED)
    reasons = {word for word in words if re.search("[a-z][A-Z]", word)}
    # Why a Job is stuck is part of the message of `Stuck`.
    named = names_in("reference/conditions.md") | names_in("concepts/misbehaving-workers.md")
    assert reasons - named == set()


def test_the_page_of_conditions_names_nothing_that_the_source_lacks():
    joined = {start + end for start, ends in JOINED.items() for end in ends}
    assert names_in("reference/conditions.md") - words_in_source() == joined


def test_every_field_has_a_description():
    rows = [row for block in fields.blocks() for row in block.splitlines() if row.startswith("|")]
    assert len(rows) > 100
    assert [row for row in rows if not row.split("|")[-2].strip()] == []
