import json

import jsonschema
import pytest

from tests.support.cli import jobtide
from tests.support.cloud_events import event_source
from tests.support.examples import ROOT, each_example
from tests.support.manifests import job, redis_trigger, scaled_job
from tests.support.scaled_objects import CPU, QUEUE, changed, formula

PUBLISHED = (ROOT / "schema" / "jobtide.json").read_text()
VALIDATOR = jsonschema.Draft7Validator(json.loads(PUBLISHED))
UNTARGETED = {"type": "prometheus", "metadata": {"serverAddress": "http://a.b", "query": "up"}}


def test_the_published_schema_is_current():
    is_current = jobtide("schema").stdout == PUBLISHED
    assert is_current, "run: jobtide schema > schema/jobtide.json"


def test_it_is_a_schema():
    jsonschema.Draft7Validator.check_schema(VALIDATOR.schema)


@each_example()
def test_it_accepts_the_examples(example):
    for document in example.documents:
        VALIDATOR.validate(document.manifest)


def test_a_cloud_event_source_is_in_a_group_of_its_own():
    source = event_source("http://sink.ops", group="keda.sh", cluster=True)
    VALIDATOR.validate(source)
    assert not VALIDATOR.is_valid(source | {"apiVersion": "keda.sh/v1alpha1"})
    assert not VALIDATOR.is_valid(event_source("http://sink.ops", cluster_name="a"))


def test_other_kinds_pass():
    VALIDATOR.validate(job())


def test_a_scaled_object_takes_cpu_and_with_a_formula_needs_no_other_target():
    VALIDATOR.validate(changed(triggers=[CPU, QUEUE, UNTARGETED], **formula()))


@pytest.mark.parametrize(
    ("manifest", "path"),
    [
        (scaled_job(name="a" * 64), "$.metadata.name"),
        (scaled_job(maxReplicas=1), "$.spec"),
        (scaled_job(pollingInterval=0), "$.spec.pollingInterval"),
        (scaled_job(container={"comand": []}), "$.spec.jobTargetRef.template.spec.containers[0]"),
        (scaled_job(redis_trigger(listLength="x")), "$.spec.triggers[0].metadata.listLength"),
        (scaled_job(redis_trigger(listName=None)), "$.spec.triggers[0].metadata"),
        (scaled_job(UNTARGETED), "$.spec.triggers[0].metadata"),
        (changed(triggers=[UNTARGETED]), "$.spec.triggers[0].metadata"),
        (changed(name="a" * 64), "$.metadata.name"),
        (changed(maxReplicas=1), "$.spec"),
        (changed(triggers=[redis_trigger(listName=None)]), "$.spec.triggers[0].metadata"),
        (changed(triggers=[CPU | {"metricType": "Value"}]), "$.spec.triggers[0].metricType"),
        (changed(triggers=[CPU | {"metadata": {}}]), "$.spec.triggers[0].metadata"),
    ],
)
def test_it_points_at_a_fault(manifest, path):
    assert [error.json_path for error in VALIDATOR.iter_errors(manifest)] == [path]
