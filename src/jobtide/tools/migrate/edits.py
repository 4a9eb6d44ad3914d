"""Change single keys in YAML or JSON text, and leave every other character as it is."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from jobtide.manifests.fields import Steps
from jobtide.manifests.files import SourceFile
from jobtide.manifests.yaml_tree import YamlNode

_Splice = tuple[int, int, str]

_QUOTES = ("'", '"')
_LINE_END = re.compile(r"\r\n?|\n|\Z")
_SPACE = re.compile(r"\s*")
_CLOSERS = re.compile(r"[\]}, ]*(?=[\r\n]|\Z)")
_COMMA = re.compile(r"\s*,\s*|")


class Edit(msgspec.Struct, frozen=True):
    path: Steps
    """Ends in a key."""


class Put(Edit, frozen=True):
    """Set a key to text, or to a mapping of words, adding it if need be."""

    text: str | dict[str, str]
    comment: str = ""


class Rename(Edit, frozen=True):
    key: str


class Remove(Edit, frozen=True):
    keep_as_comment: bool = True


def apply(edit: Edit, manifest: Any) -> None:
    """Make the same change to values."""
    *parents, key = edit.path
    for step in parents:
        manifest = manifest[step]
    match edit:
        case Put():
            manifest[key] = edit.text
        case Rename():
            manifest[edit.key] = manifest.pop(key)
        case Remove():
            del manifest[key]


def rewrite(source: SourceFile, edits: Iterable[tuple[YamlNode, Edit]]) -> str:
    """Paths name keys as they are written. A change under an anchor reaches its aliases too."""
    located = []
    for root, edit in edits:
        node = root.child(*edit.path[:-1])
        located.append((node.anchor or node, edit))
    removed = {node.child(edit.path[-1]) for node, edit in located if isinstance(edit, Remove)}
    writer = _Writer(source, removed)
    # Where several mappings end together, the innermost must get its new key first.
    located.sort(key=lambda each: -len(each[1].path))
    # Aliases of one anchor ask for the same change.
    return spliced(source.text, (s for node, edit in located for s in writer.splices(node, edit)))


def spliced(text: str, splices: Iterable[_Splice]) -> str:
    """Each splice is a start, an end and what to put between them. A repeated one acts once."""
    parts, done = [], 0
    for start, end, new in sorted(dict.fromkeys(splices), key=lambda splice: splice[:2]):
        parts += [text[done:start], new]
        done = max(done, end)
    return "".join(parts) + text[done:]


class _Writer:
    def __init__(self, source: SourceFile, removed: set[YamlNode]) -> None:
        self._text = source.text
        self._is_json = source.is_json
        self._removed = removed

    def splices(self, mapping: YamlNode, edit: Edit) -> Iterator[_Splice]:
        assert isinstance(mapping.value, dict)
        value = mapping.value.get(str(edit.path[-1]))
        if isinstance(edit, Put):
            yield from self._replace(value, edit) if value else self._add(mapping, edit)
            return
        assert value and value.key
        if isinstance(edit, Rename):
            yield self._scalar(value.key, edit.key)
        elif mapping.style == "flow":
            yield self._cut_entry(list(mapping.value.values()), value)
        elif isinstance(edit, Remove):
            yield from self._cut_lines(value, edit.keep_as_comment)

    def _scalar(self, node: YamlNode, text: str | dict[str, str]) -> _Splice:
        """New text is a plain word, which needs no escapes."""
        space = " " if node.start == node.end else ""
        if isinstance(text, dict):
            return node.start, node.end, space + json.dumps(text)
        quote = node.style if node.style in _QUOTES else ""
        if not quote and (self._is_json or text in ("true", "false")):
            quote = '"'
        return node.start, node.end, f"{space}{quote}{text}{quote}"

    def _replace(self, value: YamlNode, edit: Put) -> Iterator[_Splice]:
        yield self._scalar(value, edit.text)
        yield from self._comment(value.end, edit)

    def _comment(self, after: int, edit: Put) -> Iterator[_Splice]:
        """At the end of the line, unless the line goes on."""
        if edit.comment and not self._is_json and (rest := _CLOSERS.match(self._text, after)):
            yield rest.end(), rest.end(), f"  # {edit.comment}"

    def _add(self, mapping: YamlNode, edit: Put) -> Iterator[_Splice]:
        key = json.dumps(edit.path[-1]) if self._is_json else edit.path[-1]
        entry = f"{key}: {json.dumps(edit.text)}"
        if mapping.style == "flow":
            assert isinstance(mapping.value, dict)
            space = self._text[mapping.inner : self._end_of(_SPACE, mapping.inner)]
            if not self._removed.issuperset(mapping.value.values()):
                entry += "," if space else ", "
            yield mapping.inner, mapping.inner, space + entry
            yield from self._comment(mapping.end, edit)
            return
        indent = " " * (mapping.inner - self._line_start(mapping.inner))
        first_end = self._line_end(mapping.inner)
        newline = self._text[first_end : self._end_of(_LINE_END, first_end)] or "\n"
        comment = f"  # {edit.comment}" if edit.comment else ""
        if isinstance(edit.text, dict):
            entry = f"{key}:" + "".join(
                f"{newline}{indent}  {k}: {v}" for k, v in edit.text.items()
            )
        end = self._line_end(self._last(mapping))
        yield end, end, f"{newline}{indent}{entry}{comment}"

    def _cut_entry(self, entries: list[YamlNode], value: YamlNode) -> _Splice:
        """With the comma after it, or, if no entry is left after it, the one before."""
        at = entries.index(value)
        if at and self._removed.issuperset(entries[at:]):
            return entries[at - 1].end, value.end, ""
        return value.head, self._end_of(_COMMA, value.end), ""

    def _cut_lines(self, value: YamlNode, keep_as_comment: bool) -> Iterator[_Splice]:
        start, end = self._line_start(value.head), self._line_end(self._last(value))
        column = value.head - start
        if not keep_as_comment and not self._text[start : value.head].strip():
            yield start, self._end_of(_LINE_END, end), ""
            return
        yield value.head, value.head, "# "
        indents = re.compile(rf"[\r\n] {{0,{column}}}(?=[^\r\n]*\S)")
        for line in indents.finditer(self._text, start, end):
            yield line.end(), line.end(), "# "

    def _last(self, node: YamlNode) -> int:
        """The offset of a node's last character; a block of text ends after its line breaks."""
        end = node.end
        while self._text[end - 1].isspace():
            end -= 1
        return end - 1

    def _line_start(self, offset: int) -> int:
        start = max(self._text.rfind(end, 0, offset) for end in "\r\n") + 1
        return start + self._text.startswith("\ufeff", start)

    def _line_end(self, offset: int) -> int:
        found = _LINE_END.search(self._text, offset)
        return found.start() if found else offset

    def _end_of(self, pattern: re.Pattern[str], offset: int) -> int:
        found = pattern.match(self._text, offset)
        return found.end() if found else offset
