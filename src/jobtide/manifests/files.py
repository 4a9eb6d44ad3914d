"""Read manifests from files, folders and standard input, as kubectl would."""

from __future__ import annotations

import bisect
import functools
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from jobtide.manifests.problems import InputError, Problem
from jobtide.manifests.text import TextError, decode
from jobtide.manifests.values import Manifest, text_at
from jobtide.manifests.yaml_tree import YamlNode, YamlTree

MAX_FILE_BYTES = 16 * 2**20
STDIN = "<stdin>"

_MAX_KEY = 1024  # YAML's own limit
_INDEX = re.compile(r"\[(\d+)\]")
_BOUNDARY = re.compile(r"[.\[]|\Z")

Severity = Literal["error", "warning", "note"]


class ReadError(InputError):
    """A path could not be read at all. The message names it and is fit to show."""


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """A problem, with its place in a file."""

    severity: Severity
    file: str
    line: int
    object: str = ""
    field: str = ""
    message: str

    def __str__(self) -> str:
        parts = (f"{self.file}:{self.line}", self.severity, self.object, self.field, self.message)
        return ": ".join(filter(None, parts))


class SourceFile:
    """One file: its text, the objects in it, and what was wrong with the way it is written."""

    def __init__(
        self, name: str, data: bytes, *, in_folder: bool = False, is_template: bool = False
    ) -> None:
        self.name = name
        self.text = ""
        self.is_json = False
        self.roots: list[YamlNode] = []
        self.documents: list[Document] = []
        self.findings: list[Finding] = []
        self.not_objects: list[Finding] = []
        """Those of the findings that say only that a document is no Kubernetes object."""
        self._in_folder = in_folder
        try:
            self.text = text_of(data)
        except TextError as error:
            self.findings.append(self.finding(error.line, error.message))
            return
        tree = YamlTree(self.text, is_template=is_template)
        self.is_json, self.roots = tree.is_json, tree.roots
        self.findings += (self.finding(self.line(f.offset), str(f)) for f in tree.errors)
        self.findings += (
            self.finding(self.line(f.offset), str(f), "warning") for f in tree.warnings
        )
        for root in tree.roots:
            self._add(root)

    def line(self, offset: int) -> int:
        return bisect.bisect_left(self._line_ends, offset) + 1

    @functools.cached_property
    def _line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer("\r?\n|\r", self.text)]

    def finding(self, line: int, message: str, severity: Severity = "error") -> Finding:
        return Finding(severity=severity, file=self.name, line=line, message=message)

    def _add(self, node: YamlNode) -> None:
        fields = node.value if isinstance(node.value, dict) else {}
        header = {key: fields[key].value for key in ("apiVersion", "kind") if key in fields}
        missing = [k for k in ("apiVersion", "kind") if not isinstance(header.get(k), str)]
        if str(header.get("kind")).endswith("List") and "items" in fields:
            items = fields["items"].value or []
            for item in items if isinstance(items, list) else [fields["items"]]:
                self._add(item)
        elif not missing:
            self.documents.append(Document(node.plain(), self, node))
        # Folders also hold Helm values, patches and other YAML that was never a manifest.
        elif not self._in_folder or "spec" in fields:
            message = f"not a Kubernetes object; give it {' and '.join(missing)}"
            self.findings.append(self.finding(self.line(node.start), message))
            self.not_objects.append(self.findings[-1])


class Document(msgspec.Struct, frozen=True, eq=False):
    """One Kubernetes object. Its `apiVersion` and `kind` are text; nothing else is checked."""

    manifest: Manifest
    source: SourceFile
    node: YamlNode

    @property
    def file(self) -> str:
        return self.source.name

    @property
    def kind(self) -> str:
        return str(self.manifest["kind"])

    @property
    def group(self) -> str:
        return str(self.manifest["apiVersion"]).rpartition("/")[0]

    @property
    def name(self) -> str:
        return text_at(self.manifest, "metadata.name")

    @property
    def namespace(self) -> str:
        """Empty when the file names none."""
        return text_at(self.manifest, "metadata.namespace")

    def __str__(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, (self.namespace, self.name)))}".rstrip()

    def line(self, field: str = "") -> int:
        """The line of a path such as `spec.triggers[0].type`, or of its nearest parent."""
        return self.source.line(self.node.child(*self.steps(field)).head)

    def steps(self, field: str) -> list[str | int]:
        """The keys and indexes of a path, as far as they exist."""
        node, steps = self.node, []
        while found := _step(node, field):
            step, field = found
            node = node.child(step)
            steps.append(step)
        return steps

    def finding(self, problem: Problem, severity: Severity = "error") -> Finding:
        return Finding(
            severity=severity,
            file=self.file,
            line=self.line(problem.field),
            object=str(self),
            field=problem.field,
            message=problem.message,
        )


def _step(node: YamlNode, field: str) -> tuple[str | int, str] | None:
    """The key or index that `field` starts with, and the rest of the path."""
    if isinstance(node.value, list):
        index = _INDEX.match(field)
        if index and int(index[1]) < len(node.value):
            return int(index[1]), field[index.end() :]
    elif isinstance(node.value, dict):
        field = field.removeprefix(".")
        # A key may hold dots itself, as labels do, so the longest match wins.
        ends = [found.start() for found in _BOUNDARY.finditer(field[:_MAX_KEY])]
        for end in reversed(ends):
            for key in (field[:end], field[:end].removeprefix("[").removesuffix("]")):
                if end and key in node.value:
                    return key, field[end:]
    return None


def read_sources(paths: Iterable[str | Path], *, is_template: bool = False) -> list[SourceFile]:
    """Read files, folders (at any depth) and `-`, each file once. Raises ReadError."""
    sources: dict[str, SourceFile] = {}
    for path in map(str, paths):
        try:
            if path == "-":
                if STDIN not in sources:
                    data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
                    sources[STDIN] = SourceFile(STDIN, data, is_template=is_template)
                continue
            in_folder = Path(path).is_dir()
            files = list(walk(Path(path))) if in_folder else [Path(path)]
            if not files:
                raise ReadError(f"{path}: no .yaml, .yml or .json file in this folder")
            for file in files:
                if (real := os.path.realpath(file)) not in sources:
                    sources[real] = SourceFile(
                        str(file), read_bytes(file), in_folder=in_folder, is_template=is_template
                    )
        except OSError as error:
            raise ReadError(f"{error.filename or path}: {error.strerror}") from None
    return list(sources.values())


def read_bytes(file: Path) -> bytes:
    """One byte past the limit at most, which is enough to refuse the file. Raises OSError."""
    with file.open("rb") as stream:
        return stream.read(MAX_FILE_BYTES + 1)


def text_of(data: bytes) -> str:
    """Raises TextError."""
    if len(data) > MAX_FILE_BYTES:
        limit = f"{MAX_FILE_BYTES // 2**20} MiB"
        raise TextError(1, f"larger than {limit}, which is the limit; split the file")
    return decode(data)


def is_manifest_name(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml", ".json")) or name == "Kustomization"


def walk(folder: Path) -> Iterator[Path]:
    """The manifest files in a folder, at any depth."""
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_dir() and not entry.is_symlink():
            yield from walk(entry)
        elif is_manifest_name(entry.name) and entry.is_file():
            yield entry
