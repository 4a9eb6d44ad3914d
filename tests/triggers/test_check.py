import random
import subprocess
import sys

import jsonschema
import pytest

from jobtide.triggers.catalog import load, trigger_types
from jobtide.triggers.check import check_trigger, offline_settings
from jobtide.triggers.schema import metadata_schema
from jobtide.triggers.settings import all_fields
from tests.triggers.kit import trigger_spec


def errors(type, metadata, **options):
    return "\n".join(map(str, check_trigger(trigger_spec(type, metadata, **options))[0]))


@pytest.mark.parametrize(
    ("type", "fix"),
    [
        ("rediss", "did you mean redis?"),
        ("zzz", "install the package that adds it, or use external"),
        ("cpu", "remove this trigger"),
        ("directory", "works only with `jobtide run`"),
    ],
)
def test_a_type_that_cannot_run_says_what_to_do(type, fix):
    assert errors(type, {}).startswith("spec.triggers[0].type: ")
    assert fix in errors(type, {})


async def test_a_missing_extra_names_its_pip_install(triggers, monkeypatch):
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    error = await triggers.error("postgresql", {})
    assert error.setup
    assert str(error).endswith("pip install 'jobtide[postgresql]'")


def test_checking_any_type_imports_no_library_of_an_extra():
    script = """
import sys
from jobtide.triggers.catalog import load, trigger_types
kinds = [load(name) for name in trigger_types()]
print([library for kind in kinds for library in kind.libraries if library in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("metadata", "auth", "want"),
    [
        ({}, False, "metadata.address: is required"),
        ({}, True, ""),
        ({"addressFromEnv": "A"}, False, ""),
        ({"hostFromEnv": "H", "port": 1}, False, ""),
        ({"host": "a", "portFromEnv": "P"}, False, ""),
        ({"host": "a"}, False, "metadata.port: give one port for each host"),
        ({"address": "redis://a:1"}, True, "metadata.address: use host:port"),
    ],
)
def test_offline_a_value_that_may_be_in_a_secret_is_not_missed(metadata, auth, want):
    found = errors("redis", metadata | {"listName": "q"}, auth=auth)
    assert want in found if want else not found


@pytest.mark.parametrize(
    ("type", "metadata", "want"),
    [
        ("redis", {}, False),
        ("redis-streams", {}, True),
        ("redis-streams", {"consumerGroup": "g", "lagCount": 1}, False),
        ("azure-queue", {}, True),
        ("azure-queue", {"queueLengthStrategy": "visibleonly"}, False),
        ("prometheus", {}, None),
    ],
)
def test_whether_held_work_is_counted_is_known_without_the_server(type, metadata, want):
    assert offline_settings(trigger_spec(type, metadata)).includes_held() is want


ODD = ["1", "0", "-1", "true", "²", "a:1", "http://a", "http://[", "{", "(", "\x00", "* * * * *"]
ODD += ["9" * 5000, "a,b", "a=b", "../x", "é\n", "%s{0}", "amqp://a:x", "1e999", "[1]", "\\"]


@pytest.mark.parametrize("type", trigger_types())
def test_odd_metadata_gives_printable_problems_and_never_a_crash(type):
    chance = random.Random(type)
    fields = [field for field in all_fields(load(type).settings_type) if field.metadata_names]
    for _ in range(100):
        given = [field for field in fields if field.required or chance.random() < 0.3]
        metadata = {field.metadata_names[0]: chance.choice(ODD) for field in given}
        found, warnings = check_trigger(trigger_spec(type, metadata), local=True)
        for problem in found + warnings:
            assert problem.field.startswith("spec.triggers[0].")
            assert str(problem).isprintable()
            assert len(str(problem)) < 500


@pytest.mark.parametrize(
    ("metadata", "valid"),
    [
        ({"listName": "q", "listLength": "5", "enableTLS": True, "addressFromEnv": "A"}, True),
        ({"listName": "q", "listLength": 5, "somethingNew": "x"}, True),
        ({"listName": "q", "listLength": "ten"}, False),
        ({"listLength": 5}, False),
    ],
)
def test_the_schema_comes_from_the_same_settings(metadata, valid):
    assert jsonschema.Draft202012Validator(metadata_schema("redis")).is_valid(metadata) is valid
