"""The same text gives jobtide and kubectl the same values."""

import json
import subprocess

import pytest

from jobtide.manifests.files import SourceFile
from tests.support.programs import program

SCALARS = """
y Y yes Yes YES yEs n no NO on On off OFF true True TRUE tRUE false ~ null Null NULL nULL none
0 -0 +1 007 08 0644 0o17 0O17 0x1F 0X1f -0x1F 0b101 -0b101 0b2 1_000 1__0 _1 1_ 0_7 1,000 0x
1.0 1. .5 -.5 +.5 1.10 1e3 1E3 1e-3 1.5e+3 1e e3 1e999 1_0.5 ._5 .5_0 1.2.3 . -. +
9223372036854775807 -9223372036854775808 12345678901234567890123 1e18 1e21
1:30 190:20:30 2024-01-02 2024-01-02T03:04:05Z 500m 1Gi 50% = << .infinity NaN inf
"1" 'yes' "" "\\u00e9\\x41\\n" 'it''s'
"""
DOCUMENTS = [
    "v:",
    "v: !!str 1",
    "v: !!int '1'",
    "v: !!float 1",
    "v: !!binary aGk=",
    "v: !mine 1",
    "v: {1: a, yes: b, 1.5: c, 0x10: d, 'no': e}",
    "v: {a: 1, a: 2}",
    "a: &a {x: 1, z: 1}\nv: {<<: *a, x: 2}",
    "a: &a {x: 1, z: 1}\nv: {x: 2, <<: *a}",
    "a: &a {x: 1}\nb: &b {x: 2, z: 2}\nv: {<<: [*a, *b]}",
    "v: {'<<': {x: 1}}",
    "v: >\n  one\n  two\n\n  three\n",
    "v: |+\n  kept\n\n",
    "v: |\r\n  one\r\n  two\r\n",
    "v: one\n  two # comment",
    "v:\ta\tb\t",
    "v: [a:b, 'c']",
    "v: |\n  no final newline",
    *(f"v: {scalar}" for scalar in SCALARS.split()),
]


def by_kubectl(text):
    command = [program("kubectl"), "patch", "--local", "-f-", "--type=merge", "-p{}", "-ojson"]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
    rest, objects = done.stdout.decode(), []
    while rest := rest.lstrip():
        found, end = json.JSONDecoder().raw_decode(rest)
        objects.append(found)
        rest = rest[end:]
    return objects


def by_jobtide(text):
    return [document.manifest for document in SourceFile("f", text.encode()).documents]


def typed(manifest):
    """True and 1 are equal in Python, and 1e21 and 10**21 are one JSON number."""
    value = manifest.get("v")
    return isinstance(value, bool), value


def test_yaml_values_have_kubectls_types():
    head = "apiVersion: v1\nkind: Thing\nmetadata: {name: a}\n"
    text = "\n---\n".join(head + document for document in DOCUMENTS)
    ours, theirs = (
        dict(zip(DOCUMENTS, map(typed, read(text)), strict=True))
        for read in (by_jobtide, by_kubectl)
    )
    assert ours == theirs


@pytest.mark.parametrize("value", ['"\\ud83d\\ude00 \\/ \\\\ud83d"', '[1.0, 1e3, -0, "yes"]'])
def test_json_values_have_kubectls_types(value):
    text = f'{{"apiVersion": "v1", "kind": "Thing", "metadata": {{"name": "a"}}, "v": {value}}}'
    assert by_jobtide(text) == by_kubectl(text)
