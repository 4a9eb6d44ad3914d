"""What a kustomization says of objects: which ones it selects, and what it writes into them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from jobtide.manifests.files import SourceFile
from jobtide.manifests.yaml_tree import YamlNode
from jobtide.tools.migrate.kustomize.fragments import Fragment, child, items, text
from jobtide.tools.migrate.kustomize.project import Kustomization, Project

Write = tuple[tuple[str, ...], Any]
"""A path, and the value that takes the place of what is there. None removes it."""

_USERS_TEXT = ("metadata", "pairs", "annotations", "data")


class Selector(msgspec.Struct, frozen=True):
    """A mapping that picks objects by group, kind and name."""

    fragment: Fragment
    node: YamlNode
    is_pattern: bool = False
    """Only a patch's `target` takes regular expressions."""

    @property
    def group_node(self) -> YamlNode | None:
        return child(self.node, "group") or child(self.node, "apiVersion")

    @property
    def group(self) -> str:
        return text(self.node, "group") or text(self.node, "apiVersion").rpartition("/")[0]

    @property
    def name(self) -> str:
        return text(self.node, "name") or text(child(self.node, "metadata"), "name")

    def fits(self, wanted: str, value: str) -> bool:
        try:
            return wanted in ("", value) or bool(self.is_pattern and re.fullmatch(wanted, value))
        except re.error:
            return False


class Patch(msgspec.Struct, frozen=True):
    target: Selector
    fragment: Fragment
    node: YamlNode
    writes: Sequence[Write]
    is_replacement: bool = False
    """Its values come from another object, so only the paths are known."""
    labels: Sequence[YamlNode] = ()
    """Each `apiVersion` in it that does not select anything."""


class Transformers:
    """The patches, replacements and other transformers of one kustomization."""

    def __init__(self, kustomization: Kustomization, project: Project) -> None:
        self.patches: list[Patch] = []
        self.selectors: list[Selector] = []
        self.configurations: list[Selector] = []
        """These also hold in every kustomization that includes this one."""
        self.sources: list[SourceFile] = [kustomization.fragment.source]
        self.unread: list[tuple[Fragment, YamlNode]] = []
        self._folder, self._project = kustomization.folder, project
        own, root = kustomization.fragment, kustomization.root
        for entry in items(root, "patches", "patchesJson6902", "patchesStrategicMerge"):
            self._add_patch(own, entry)
        self._add_replacements(own, root)
        for entry in items(root, "vars", "labels"):
            self.selectors += _selectors(own, entry)
        schema = child(child(root, "openapi"), "path")
        for entry in [*items(root, "configurations"), *([schema] if schema else [])]:
            for fragment, node in self._read(own, entry):
                self.configurations += _selectors(fragment, node)
        for entry in items(root, "transformers"):
            for fragment, node in self._read(own, entry):
                self._add_transformer(fragment, node)

    def _read(self, fragment: Fragment, entry: YamlNode) -> Iterator[tuple[Fragment, YamlNode]]:
        """The documents of a file, of a kustomization, or of the entry's own text."""
        written = str(entry.value)
        if re.search(r"\n|: |^[{\[]", written):
            found = [fragment.inside(entry)]
        else:
            included = self._project.kustomization(self._folder / written)
            paths = included.all_files() if included else [self._folder / written]
            sources = [source for path in paths if (source := self._project.source(path))]
            self.sources += sources
            found = [Fragment(source) for source in sources]
        if not any(each.roots for each in found):
            self.unread.append((fragment, entry))
        return ((each, root) for each in found for root in each.roots)

    def _add_transformer(self, fragment: Fragment, node: YamlNode) -> None:
        kind = text(node, "kind")
        if kind in ("PatchTransformer", "PatchJson6902Transformer"):
            self._add_patch(fragment, node)
        elif kind == "PatchStrategicMergeTransformer":
            for entry in filter(None, (*items(node, "paths"), child(node, "patches"))):
                self._add_patch(fragment, entry)
        elif kind == "ReplacementTransformer":
            self._add_replacements(fragment, node)
        else:
            fields = node.value if isinstance(node.value, dict) else {}
            for key, value in fields.items():
                self.selectors += () if key in _USERS_TEXT else _selectors(fragment, value)

    def _add_patch(self, outer: Fragment, entry: YamlNode) -> None:
        given = child(entry, "target")
        target = Selector(outer, given, is_pattern=True) if given and given.value else None
        self.selectors += [target] if target else []
        key = next((key for key in ("patch", "jsonOp", "path") if text(entry, key)), "")
        for fragment, body in self._read(outer, child(entry, key) or entry):
            own = Selector(fragment, body)
            if isinstance(body.value, list):
                writes = [write for step in body.plain() for write in _operation(step)]
                labels = [child(s, "value") for s in body.value if text(s, "path") == "/apiVersion"]
            else:
                writes = list(_merge(body.plain(), ()))
                labels = [own.group_node] if target else []
                self.selectors += [] if target else [own]
            found = list(filter(None, labels))
            self.patches.append(Patch(target or own, fragment, body, writes, labels=found))

    def _add_replacements(self, outer: Fragment, parent: YamlNode | None) -> None:
        for entry in items(parent, "replacements"):
            path = child(entry, "path")
            for fragment, node in self._read(outer, path) if path else [(outer, entry)]:
                self.selectors += _selectors(fragment, node)
                each = node.value if isinstance(node.value, list) else [node]
                for target in (target for one in each for target in items(one, "targets")):
                    paths = (str(path.value).split(".") for path in items(target, "fieldPaths"))
                    writes = [(tuple(path), None) for path in paths]
                    select = Selector(fragment, child(target, "select") or target)
                    self.patches.append(Patch(select, fragment, target, writes, True))


def _selectors(fragment: Fragment, node: YamlNode) -> Iterator[Selector]:
    if isinstance(node.value, list):
        for item in node.value:
            yield from _selectors(fragment, item)
    elif isinstance(node.value, dict):
        if (selector := Selector(fragment, node)).group:
            yield selector
        for key, value in node.value.items():
            yield from () if key in _USERS_TEXT else _selectors(fragment, value)


def _operation(step: Any) -> Iterator[Write]:
    """Of a JSON patch."""
    if isinstance(step, dict) and step.get("op") != "test":
        for key in ("from", "path") if step.get("op") == "move" else ("path",):
            parts = str(step.get(key, "")).split("/")[1:]
            yield tuple(p.replace("~1", "/").replace("~0", "~") for p in parts), step.get("value")


def _merge(value: Any, path: tuple[str, ...]) -> Iterator[Write]:
    """Of a strategic merge patch, which replaces a custom resource's lists whole."""
    directive = value.get("$patch") if isinstance(value, dict) else None
    if directive == "delete":
        yield from [(path, None)] if path else []
    elif isinstance(value, dict) and directive != "replace":
        for key, inner in value.items():
            yield from _merge(inner, (*path, key))
    else:
        yield path, value
