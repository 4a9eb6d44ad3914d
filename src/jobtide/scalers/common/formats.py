"""Finds a number in JSON, YAML, XML or Prometheus's text format."""

from __future__ import annotations

import contextlib
import functools
import io
import re
import sys
from collections.abc import Callable
from typing import Any, Literal
from xml.etree import ElementTree

import yaml
from prometheus_client.parser import text_string_to_metric_families

from jobtide.api.quantities import parse_quantity
from jobtide.scalers.common import gjson
from jobtide.scalers.common.documents import xml_tree
from jobtide.triggers import TriggerError

Format = Literal["json", "yaml", "xml", "prometheus"]

# Loading YAML is slow, and its thread cannot be stopped.
_MOST_YAML_BYTES = 256 * 1024
_LABEL = r"""\s*(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)')\s*(?:,|$)"""
_SELECTOR = re.compile(r"([A-Za-z_:][\w:]*)?\s*(?:\{(.*)\})?")


def extractor(format: Format, location: str) -> Callable[[bytes], float]:
    """Raises ValueError, with the fix, for a bad location. The result raises TriggerError."""
    if len(location) > 1000:
        raise ValueError("use at most 1000 characters")
    find: Callable[[bytes], Any]
    if format == "json":
        find = functools.partial(gjson.find_in_text, gjson.parse(location))
    elif format == "prometheus":
        find = functools.partial(_in_samples, *_selector(location))
    else:
        find = functools.partial(_in_yaml if format == "yaml" else _in_xml, location.split("."))

    def extract(body: bytes) -> float:
        try:
            found = find(body)
        except TriggerError:
            raise
        except Exception:  # Each parser has its own errors, and all of them quote the reply.
            raise TriggerError(f"the reply is not valid {format}") from None
        return _number(found)

    return extract


def finite(number: float) -> float:
    """A number that is too large to hold is still more work than any maximum."""
    return float(max(-sys.float_info.max, min(number, sys.float_info.max)))


def _number(value: Any) -> float:
    if type(value) in (int, float):
        return value if type(value) is float else finite(value)
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return finite(parse_quantity(value.strip()))
    what = "nothing" if value is None else "no number, and no quantity such as 500m,"
    raise TriggerError(f"the reply has {what} at valueLocation")


class _TextLoader(yaml.composer.Composer, yaml.CBaseLoader):
    """Leaves every scalar as text. The composer in C would overflow its stack on deep nesting."""

    def __init__(self, body: bytes) -> None:
        yaml.CBaseLoader.__init__(self, body)
        yaml.composer.Composer.__init__(self)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise TriggerError("the reply is not valid yaml: it has a key twice")
        return mapping


def _in_yaml(keys: list[str], body: bytes) -> Any:
    if len(body) > _MOST_YAML_BYTES:
        raise TriggerError(f"the YAML reply is over {_MOST_YAML_BYTES} bytes; use JSON")
    return functools.reduce(gjson.child, keys, yaml.load(body, Loader=_TextLoader))


def _in_xml(keys: list[str], body: bytes) -> Any:
    """The path starts with the root's name, and a number picks among elements of one name."""
    top = ElementTree.Element("")
    top.append(xml_tree(body))
    found = [top]
    for key in keys:
        if key.isdecimal():
            found = found[int(key) :]
        elif found:
            found = [child for child in found[0] if child.tag.rpartition("}")[2] == key]
    return found[0].text if found else None


def _selector(text: str) -> tuple[str, dict[str, str]]:
    found = _SELECTOR.fullmatch(text)
    inside = (found[2] or "").strip() if found else ""
    labels = {
        key: re.sub(r"\\(.)", r"\1", double) or single
        for key, double, single in re.findall(_LABEL, inside)
    }
    name = found and (found[1] or labels.pop("__name__", ""))
    if not name or re.sub(_LABEL, "", inside):
        raise ValueError('use a selector such as jobs or jobs{queue="a"}, with = alone')
    return name, labels


def _in_samples(name: str, labels: dict[str, str], body: bytes) -> Any:
    """A page may have a great many lines, so only those with the name and values are parsed."""
    escaped = (re.sub(r'(["\\])', r"\\\1", value).replace("\n", "\\n") for value in labels.values())
    needed = [f'"{value}"'.encode() for value in escaped]
    start = re.compile(rb"[ \t]*%s[ \t{]" % re.escape(name.encode()))
    for line in io.BytesIO(body):
        if start.match(line) and all(value in line for value in needed):
            for family in text_string_to_metric_families(line.decode()):
                for sample in family.samples:
                    if labels.items() <= sample.labels.items():
                        return sample.value
    return None
