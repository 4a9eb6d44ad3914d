"""YAML or JSON text to values that remember where they were written.

The parser is libyaml, of which kubectl's is a port, so the two accept the same syntax.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, cast

import msgspec
import yaml

from jobtide.manifests.placeholders import masked, unmasked
from jobtide.manifests.text import TextError
from jobtide.manifests.yaml_scalars import Scalar, typed

MAX_DEPTH = 100
MAX_ALIAS_BYTES = 4 * 2**20
# What a value weighs besides its text, so that many empty ones reach the limit too.
_VALUE_BYTES = 16

_SEPARATOR = re.compile(r"^\ufeff?(%YAML .*\n)?---([ \t]+#.*|[ \t]*\r?)(\n|\Z)", re.M)
_BLANK = re.compile(r"[\s\ufeff]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_TAB_INDENT = re.compile(r"^[ -]*\t", re.M)
_TEMPLATE = (
    "an unrendered {{ }} template; render it first, as in `helm template CHART | jobtide "
    "validate -`, or put the value in quotes"
)
_NO_BREAK = "a no-break space (U+00A0), which YAML takes for a letter; type a plain space"
_CONTROL = "a control character, which YAML forbids; remove it, or save a UTF-16 file as UTF-8"
_COMMENT = "a // or /* comment, which neither JSON nor YAML has; remove it"
# What text gains when it is copied from a page, or written as if it were code.
_SLIPS = (
    (re.compile(r"^ *```", re.M), "a Markdown fence; remove this line"),
    (re.compile(r"(?:^|(?<=\s))/[/*]", re.M), _COMMENT),
    (re.compile(r"^[ -]*\xa0|:\xa0", re.M), _NO_BREAK),
)
_CODE_COMMENT = re.compile(r"\s*(/[/*])")
_NO_BREAK_SYNTAX = re.compile(r"-?\xa0|[^\s]*:\xa0")
_SEVERAL = "holds several YAML documents; merge them into one"
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is the limit"


class YamlNode(msgspec.Struct, eq=False):
    value: Scalar | list[YamlNode] | dict[str, YamlNode]
    start: int
    """The offset of the first character in the text, anchor and tag included."""
    end: int
    style: str = ""
    """A scalar's quote or block indicator, `flow` for `{}` and `[]`, or nothing."""
    key: YamlNode | None = None
    """The key that this is the value of."""
    inner: int = 0
    """In a mapping, the offset of the first key, or the one just after `{`."""
    anchor: YamlNode | None = None
    """What an alias stands for."""
    depth: int = 0
    size: int = _VALUE_BYTES

    @property
    def head(self) -> int:
        """Where a reader would look for this value: at its key, if it has one."""
        return (self.key or self).start

    def child(self, *steps: str | int) -> YamlNode:
        node = self
        for step in steps:
            node = cast(Any, node.value)[step]
        return node

    def plain(self) -> Any:
        """Fresh JSON values, which share nothing even where the text used an alias."""
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value


class YamlError(Exception):
    """Something wrong at an offset in the text. The message never quotes a value."""

    def __init__(self, offset: int, message: str) -> None:
        super().__init__(message)
        self.offset = offset


class YamlTree:
    """The documents of one text. One that cannot be read does not hide the others."""

    def __init__(self, text: str, *, is_template: bool = False, own_keys_win: bool = False) -> None:
        """In a template, `${NAME}` may stand wherever a plain word may."""
        self.roots: list[YamlNode] = []
        self.errors: list[YamlError] = []
        self.warnings: list[YamlError] = []
        self._text = text
        self._is_template, self._own_keys_win = is_template, own_keys_win
        self._alias_bytes = 0
        spans = _json_spans(text)
        self.is_json = bool(spans)
        for start, end in spans or _yaml_spans(text):
            warned = len(self.warnings)
            try:
                self._read(start, end)
            except YamlError as fault:
                # A copy, since the traceback would keep a parser alive for each fault.
                self.errors.append(YamlError(fault.offset, str(fault)))
                # They come again once the document can be read.
                del self.warnings[warned:]
            if self._alias_bytes > MAX_ALIAS_BYTES:
                break

    def _read(self, start: int, end: int) -> None:
        part = self._text[start:end]
        if comment := _CODE_COMMENT.match(part):
            raise YamlError(start + comment.start(1), _COMMENT)
        if self.is_json:
            # libyaml refuses JSON's surrogate pairs. It only finds the strings; json reads them.
            part = _SURROGATE.sub(r"\\u00", part)
        if self._is_template:
            part = masked(part)
        self._base = self._reached = self._last_start = start
        self._events = yaml.parse(part.removesuffix("\n") + "\n", Loader=yaml.CSafeLoader)
        try:
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    self._anchors: dict[str, YamlNode] = {}
                    root = self._node(next(self._events), 0)
                    if root.value is not None:
                        self.roots.append(root)
        except yaml.MarkedYAMLError as error:
            raise self._syntax_fault(error, end) from None
        except yaml.reader.ReaderError as error:
            offset = start + len(part.encode()[: error.position].decode(errors="ignore"))
            raise YamlError(offset, _CONTROL) from None

    def _syntax_fault(self, error: Any, end: int) -> YamlError:
        """The parser may stumble some lines after the cause, so look from its last good value."""
        offset = min(self._base + error.problem_mark.index, end - 1)
        if "nesting depth" in error.problem:
            return YamlError(offset, _TOO_DEEP)
        line_end = self._text.find("\n", offset) % (len(self._text) + 1)
        suspect = re.compile(r"""(?:^|(?<=\s))(?:#.*|"[^"\n]*"|'[^'\n]*')|(\{\{)""", re.M)
        for found in suspect.finditer(self._text, self._reached, line_end):
            if found[1]:
                return YamlError(found.start(), _TEMPLATE)
        if tab := _TAB_INDENT.match(self._text, self._text.rfind("\n", 0, offset) + 1):
            return YamlError(
                tab.start(), "a tab in the indentation, which YAML forbids; use spaces"
            )
        if "quoted scalar" in (error.context or "") and "unexpected" in error.problem:
            return YamlError(self._base + error.context_mark.index, "this quote is never closed")
        for pattern, message in _SLIPS:
            if slip := pattern.search(self._text, self._last_start, line_end):
                return YamlError(slip.start(), message)
        if "simple key" in (error.context or ""):
            offset = self._base + error.context_mark.index
        return YamlError(
            offset,
            f"not valid YAML: {error.problem}; check the indentation and brackets, and put a "
            "value in quotes if it holds ': ' or starts with a symbol",
        )

    def _node(self, event: Any, level: int) -> YamlNode:
        start, end = self._base + event.start_mark.index, self._base + event.end_mark.index
        self._last_start, self._reached = start, end
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), start, end, level)
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event, start, end)
        elif level >= MAX_DEPTH:
            raise YamlError(start, _TOO_DEEP)
        elif event.flow_style and self._text.startswith("{{", end - 1):
            raise YamlError(start, _TEMPLATE)
        else:
            node = self._collection(event, start, level)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _scalar(self, event: Any, start: int, end: int) -> YamlNode:
        style = event.style or ""
        text = json.loads(self._text[start:end]) if self.is_json and style else event.value
        if self._is_template:
            text = unmasked(text)
        try:
            text.encode()
            value = typed(text, quoted=bool(style), tag=event.tag)
        except UnicodeError:
            raise YamlError(
                start, "a \\u escape is half of a pair; complete or remove it"
            ) from None
        except ValueError as error:
            raise YamlError(start, str(error)) from None
        if not style and _NO_BREAK_SYNTAX.match(text):
            self.warnings.append(YamlError(start, _NO_BREAK))
        return YamlNode(value, start, end, style, size=_VALUE_BYTES + len(text))

    def _alias(self, name: str, start: int, end: int, level: int) -> YamlNode:
        target = self._anchors.get(name)
        if target is None:
            raise YamlError(
                start,
                "an alias with no complete anchor above it in this document; define the anchor "
                "first, or put a value that starts with * in quotes",
            )
        if level + target.depth > MAX_DEPTH:
            raise YamlError(start, _TOO_DEEP)
        self._alias_bytes += target.size
        if self._alias_bytes > MAX_ALIAS_BYTES:
            limit = f"{MAX_ALIAS_BYTES // 2**20} MiB"
            raise YamlError(
                start, f"aliases expand to more than {limit}, which is the limit per file"
            )
        return YamlNode(
            target.value, start, end, anchor=target, depth=target.depth, size=target.size
        )

    def _collection(self, opening: Any, start: int, level: int) -> YamlNode:
        children = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            children.append(self._node(event, level + 1))
        is_mapping = isinstance(opening, yaml.MappingStartEvent)
        closing: Any = event.end_mark
        return YamlNode(
            self._mapping(children) if is_mapping else children,
            start,
            self._base + closing.index if opening.flow_style else children[-1].end,
            "flow" if opening.flow_style else "",
            inner=self._base + opening.end_mark.index,
            depth=1 + max((child.depth for child in children), default=0),
            size=_VALUE_BYTES + sum(child.size for child in children),
        )

    def _mapping(self, children: list[YamlNode]) -> dict[str, YamlNode]:
        fields: dict[str, YamlNode] = {}
        written: dict[str, YamlNode] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if key.value == "<<" and not key.style:
                # As in kubectl, a merge also overrides the keys that are written above it.
                for merged in reversed(value.value if isinstance(value.value, list) else [value]):
                    if not isinstance(merged.value, dict):
                        raise YamlError(key.start, "<< merges a mapping or a list of mappings")
                    fields.update(merged.value)
                continue
            if isinstance(key.value, dict | list):
                raise YamlError(key.start, "a key must be text, not a list or a mapping")
            if key.value is None:
                raise YamlError(key.start, "a key is empty or null; name it, or put it in quotes")
            name = key.value if isinstance(key.value, str) else json.dumps(key.value)
            if name in written:
                message = f"the key {name} is given twice, and this later one wins; remove one"
                self.warnings.append(YamlError(key.start, message))
            value.key = key
            fields[name] = written[name] = value
        return fields | written if self._own_keys_win else fields


def load(text: str, *, strict: bool = False) -> Any:
    """The JSON values of one document, or an empty mapping if there is none. Raises TextError.

    With `strict`, what would be a warning in a manifest, such as a repeated key, is an error,
    and `<<` overrides no key that is written beside it.
    """
    tree = YamlTree(text, own_keys_win=strict)
    faults = tree.errors + (tree.warnings if strict else [])
    faults += (YamlError(root.start, _SEVERAL) for root in tree.roots[1:2])
    if faults:
        raise TextError(text.count("\n", 0, faults[0].offset) + 1, str(faults[0]))
    return tree.roots[0].plain() if tree.roots else {}


def _yaml_spans(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for separator in _SEPARATOR.finditer(text):
        yield start + text.startswith("\ufeff", start, separator.start()), separator.start()
        start = separator.end()
    yield start + text.startswith("\ufeff", start), len(text)


def _json_spans(text: str) -> list[tuple[int, int]]:
    """Where each object is, if the text is JSON. jq and kubectl print several in a row."""
    spans = []
    end = 0
    while (blank := _BLANK.match(text, end)) and (start := blank.end()) < len(text):
        try:
            _, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            return []
        if text[start] != "{":
            return []
        spans.append((start, end))
    return spans
