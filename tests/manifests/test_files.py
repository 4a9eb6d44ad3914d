"""Files as people save them read like a clean file, and faults name their line."""

import io
import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobtide.manifests.files import MAX_FILE_BYTES, ReadError, SourceFile, read_sources
from jobtide.manifests.yaml_tree import MAX_DEPTH

CLEAN = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: café
data:
  script: |
    one
    two
"""
OBJECT = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "café"},
    "data": {"script": "one\ntwo\n"},
}
HEAD = "apiVersion: v1\nkind: Thing\n"


def read(text):
    return SourceFile("f.yaml", text if isinstance(text, bytes) else text.encode())


def as_list(kind="List"):
    items = "- " + CLEAN.replace("\n", "\n  ").removesuffix("  ")
    return f"apiVersion: v1\nitems:\n{items * 2}kind: {kind}\nmetadata:\n  resourceVersion: ''\n"


@pytest.mark.parametrize(
    ("text", "count"),
    [
        pytest.param(CLEAN, 1, id="clean"),
        pytest.param(CLEAN.rstrip(), 1, id="no final newline"),
        pytest.param(f"{CLEAN}---\n{CLEAN}", 2, id="several documents"),
        pytest.param(f"---\n---\n{CLEAN}---\n\n---\nnull\n---", 1, id="empty documents"),
        pytest.param(f"%YAML 1.1\n---\n{CLEAN}...\n", 1, id="directive and end marker"),
        pytest.param(f"---\n# Source: a.yaml\n--- # b\n# Source: b.yaml\n{CLEAN}", 1, id="Helm"),
        pytest.param(f"{CLEAN}---\n{CLEAN}".replace("\n", "\r\n"), 2, id="CRLF"),
        pytest.param(f"\ufeff{CLEAN}", 1, id="byte-order mark"),
        pytest.param(f"\ufeff---\n{CLEAN}---\n\ufeff{CLEAN}", 2, id="joined files with marks"),
        pytest.param(as_list(), 2, id="kubectl get -o yaml"),
        pytest.param(as_list("ConfigMapList"), 2, id="a typed list"),
        pytest.param("apiVersion: v1\nkind: List\nitems: []\n", 0, id="an empty list"),
        pytest.param(json.dumps(OBJECT), 1, id="JSON"),
        pytest.param("\ufeff" + json.dumps(OBJECT, indent="\t"), 1, id="JSON with tabs and a mark"),
        pytest.param(json.dumps(OBJECT) * 2, 2, id="JSON objects in a row"),
        pytest.param(f"{CLEAN}---\n{json.dumps(OBJECT)}", 2, id="JSON among YAML"),
        pytest.param("# nothing\n", 0, id="only a comment"),
    ],
)
def test_reads_like_a_clean_file(text, count):
    source = read(text)
    assert source.findings == []
    assert [document.manifest for document in source.documents] == [OBJECT] * count


def test_an_alias_gives_a_copy_that_can_be_changed_alone():
    manifest = read(HEAD + "a: &x {k: [1]}\nb: *x\nc: {<<: *x, d: 2}\n").documents[0].manifest
    manifest["a"]["k"].append(2)
    assert (manifest["b"], manifest["c"]) == ({"k": [1]}, {"k": [1], "d": 2})


def test_a_duplicate_key_warns_and_the_last_wins():
    source = read(HEAD + "a: 1\nb: 2\na: 3\n")
    assert source.documents[0].manifest["a"] == 3
    assert [str(finding) for finding in source.findings] == [
        "f.yaml:5: warning: the key a is given twice, and this later one wins; remove one"
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        ("spec:\n\ta: 1\n", 4, "a tab"),
        ("spec:\n  a: 1\n\tb: 2\n", 5, "a tab"),
        ("spec:\n  a: 1\n  \tb: 2\n", 5, "a tab"),
        ("spec:\n  image: {{ .Values.image }}\n", 4, "unrendered"),
        ("spec:\n  image: {{ .Values.repo }}:{{ .Values.tag }}\n", 4, "unrendered"),
        ("spec:\n  a: 1\n  {{- if .Values.b }}\n  b: 1\n  {{- end }}\n", 5, "unrendered"),
        ("spec:\n  {{- toYaml .Values.x | nindent 2 }}\n", 4, "unrendered"),
        ('spec:\n  name: {{ include "a.name" . }}\n', 4, "unrendered"),
        ('a: "open\nb: 1\n', 3, "never closed"),
        ("a: 1\n```\n", 4, "Markdown fence"),
        ("a:\xa01\nb: 2\n", 3, "no-break space"),
        ("a:\n  b:\xa01\n  c: 2\n", 4, "no-break space"),
        ("a: 1\n// why\nb: 2\n", 4, "comment"),
        ("a: b: c\n", 3, "not valid YAML"),
        ("a: 1\nstray\nb: 2\n", 4, "not valid YAML"),
        ("é: é\na: *nowhere\n", 4, "no complete anchor"),
        ("a: &loop [*loop]\n", 3, "no complete anchor"),
        ("é: é\na: \x1b[0m\n", 4, "control character"),
        ("a: .inf\n", 3, "no infinity"),
        ("[a]: 1\n", 3, "a key must be text"),
        ("<<: 1\n", 3, "merges a mapping"),
    ],
)
def test_a_fault_names_its_line_and_hides_no_other_document(body, line, words, newline):
    source = read(f"{HEAD}{body}---\n{CLEAN}".replace("\n", newline))
    [finding] = source.findings
    assert (finding.severity, finding.line) == ("error", line)
    assert words in finding.message
    assert [document.manifest for document in source.documents] == [OBJECT]


@pytest.mark.parametrize("body", ["a:\n\xa0\xa0b: 1\n", "a:\n  b:\xa01\n", "a:\n  -\xa0b\n"])
def test_a_no_break_space_that_changes_the_structure_warns(body):
    [finding] = read(f"{HEAD}{body}c: 5\xa0km\n").findings
    assert (finding.severity, finding.line) == ("warning", 4)
    assert "no-break space" in finding.message


def test_braces_inside_a_string_are_text():
    source = read(HEAD + "a: '{{ x }}'\nb: |\n  {{ y }}\nc: echo {{ z }}\n# {{ w }}\n")
    assert source.findings == []
    assert [source.documents[0].manifest[key] for key in "abc"] == [
        "{{ x }}",
        "{{ y }}\n",
        "echo {{ z }}",
    ]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (CLEAN.encode("utf-16"), "save the file as UTF-8"),
        (CLEAN.encode("latin-1"), "save the file as UTF-8"),
        (f"// mine\n{json.dumps(OBJECT)}".encode(), "a // or /* comment"),
        (f"```yaml\n{CLEAN}```".encode(), "Markdown fence"),
        (b"just words", "give it apiVersion and kind"),
        (b"apiVersion: v1\nKind: Thing\n", "give it kind"),
        (b'{"apiVersion": "v1", "kind": "Thing", "a": "\\ud83d"}', "half of a pair"),
    ],
)
def test_what_is_no_manifest_is_refused_with_the_fix(data, words):
    [finding] = read(data).findings
    assert words in finding.message


def laughs(levels):
    rows = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(levels))
    return HEAD + "a0: &a0 []\n" + "".join(rows)


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param(lambda: "#" * (MAX_FILE_BYTES + 1), "larger than 16 MiB", id="size"),
        pytest.param(lambda: f"{HEAD}a: {nested(MAX_DEPTH)}", "100 levels", id="nesting"),
        pytest.param(lambda: f'{{"a": {nested(10**6)}}}', "100 levels", id="nesting in JSON"),
        pytest.param(
            lambda: f"{HEAD}a: &a {nested(60)}\nb: {'[' * 60}*a{']' * 60}",
            "100 levels",
            id="nesting through an alias",
        ),
        pytest.param(lambda: laughs(30), "more than 4 MiB", id="aliases"),
        pytest.param(lambda: f"{laughs(5)}---\n" * 50, "more than 4 MiB", id="aliases, spread out"),
    ],
)
def test_input_past_a_limit_is_refused(text, words):
    [finding] = read(text()).findings
    assert words in finding.message


@pytest.mark.parametrize("text", [f"{HEAD}a: {nested(MAX_DEPTH - 1)}", laughs(4)])
def test_input_within_the_limits_is_read(text):
    assert read(text).findings == []


@pytest.mark.parametrize(
    ("field", "line"),
    [
        ("", 3),
        ("metadata.labels.app.kubernetes.io/name", 8),
        ("metadata.labels[app.kubernetes.io/name]", 8),
        ("spec.items[1].b", 13),
        ("spec.items[1].missing", 12),
        ("spec.items[7]", 10),
    ],
)
def test_a_field_is_found_at_its_line_or_at_its_parents(field, line):
    text = (
        f"\ufeff# é😀\n---\n{HEAD}metadata:\n  labels:\n    app: é\n    app.kubernetes.io/name: x\n"
        "spec:\n  items:\n  - a: 1\n  - a: 2\n    b: 3\n"
    )
    assert read(text).documents[0].line(field) == line


def test_a_folder_gives_its_manifests_once_and_skips_other_files(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / ".git").mkdir()
    for name in ("a.yaml", "sub/b.YML", ".git/c.yaml", "notes.txt"):
        (tmp_path / name).write_text(CLEAN)
    (tmp_path / "values.yaml").write_text("replicas: 2\n")
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    sources = read_sources([tmp_path, tmp_path / "a.yaml"])
    assert [d.file for s in sources for d in s.documents] == [
        str(tmp_path / "a.yaml"),
        str(tmp_path / "sub/b.YML"),
    ]
    assert not any(source.findings for source in sources)


def test_a_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    [source] = read_sources(["-", "-"])
    assert (source.name, source.documents[0].manifest) == ("<stdin>", OBJECT)


@pytest.mark.parametrize(("name", "words"), [("gone.yaml", "No such file"), ("", "no .yaml")])
def test_a_path_with_nothing_to_read_is_an_error(tmp_path, name, words):
    with pytest.raises(ReadError, match=words):
        read_sources([tmp_path / name])


PIECES = [
    *"{}[]:,-?#|>'\"\\%@`!&*\t\n\r \x00\x85\u2028\ufeffé😀",
    *("{{", "}}", ": ", "- ", "\n  ", "\n---\n", "\n...\n", "<<: ", "&a ", "*a", "!!binary "),
    *(
        "!!int ",
        "\\ud800",
        "\\U00110000",
        "0x",
        "1e999",
        "9" * 5000,
        "kind: List\nitems: ",
        "%TAG ",
    ),
]


@settings(max_examples=1000)
@given(
    st.sampled_from([CLEAN, as_list(), json.dumps(OBJECT), laughs(1), ""]),
    st.lists(st.tuples(st.integers(0, 250), st.integers(0, 6), st.sampled_from(PIECES))),
)
def test_any_damage_gives_json_values_or_a_finding_inside_the_file(text, damage):
    for at, length, piece in damage:
        text = text[:at] + piece + text[at + length :]
    source = read(text)
    for document in source.documents:
        json.dumps(document.manifest, allow_nan=False, ensure_ascii=False).encode()
    assert all(1 <= finding.line <= source.line(len(text)) for finding in source.findings)
