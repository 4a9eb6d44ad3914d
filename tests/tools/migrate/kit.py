"""Migrate one file of manifests, and look at the result."""

import yaml

from jobtide.manifests.files import SourceFile
from jobtide.tools.migrate.migration import migrate
from jobtide.tools.validate.report import validate_sources


def source(given):
    text = given if isinstance(given, str) else yaml.dump_all(given, Dumper=yaml.CSafeDumper)
    return SourceFile("f.yaml", text.encode(), is_template=True)


def attempt(given):
    return migrate([source(given)])[0]


def migrated(given):
    """Every success must pass `validate`, and be the end of the matter."""
    result = attempt(given)
    for findings in (result.findings, validate_sources([source(result.text)]).findings()):
        assert [str(finding) for finding in findings if finding.severity == "error"] == []
    assert attempt(result.text).text == result.text
    return result


def objects(result):
    return [document.manifest for document in source(result.text).documents]


def said(result):
    return "\n".join(map(str, result.findings))
