"""YAML that Kustomize reads, in a file of its own or in a string of another fragment."""

from __future__ import annotations

import re

from jobtide.manifests.files import Finding, Severity, SourceFile
from jobtide.manifests.yaml_tree import YamlNode, YamlTree

OLD_WORD = "keda"
"""What is replaced in a group's name, whether that is written as text or as a pattern."""


class Fragment:
    def __init__(self, source: SourceFile, holder: tuple[Fragment, YamlNode] | None = None) -> None:
        self.source = source
        self._holder = holder
        self._text = str(holder[1].value) if holder else source.text
        self.roots = YamlTree(self._text, is_template=True).roots if holder else source.roots

    def inside(self, node: YamlNode) -> Fragment:
        return Fragment(self.source, (self, node.anchor or node))

    def finding(self, node: YamlNode, message: str, severity: Severity) -> Finding:
        """Within a string, it points at the string."""
        if self._holder:
            outer, string = self._holder
            return outer.finding(string, message, severity)
        return self.source.finding(self.source.line(node.head), message, severity)

    def word_offset(self, node: YamlNode) -> int | None:
        """Where in the file this scalar has `OLD_WORD`. None if an escape hides it."""
        node = node.anchor or node
        return self._in_file(self._text.rfind(OLD_WORD, node.start, node.end))

    def _in_file(self, offset: int) -> int | None:
        if offset < 0:
            return None
        if not self._holder:
            return offset
        # Quoting and indentation move a word, but keep the order of its occurrences. They are
        # counted from the end, since an anchor or a comment may come before the string.
        outer, string = self._holder
        written = list(re.compile(OLD_WORD).finditer(outer._text, string.start, string.end))
        if len(written) < self._text.count(OLD_WORD):
            return None
        return outer._in_file(written[-self._text.count(OLD_WORD, offset)].start())


def child(node: YamlNode | None, key: str) -> YamlNode | None:
    return node.value.get(key) if node and isinstance(node.value, dict) else None


def text(node: YamlNode | None, key: str) -> str:
    found = child(node, key)
    return found.value if found and isinstance(found.value, str) else ""


def items(node: YamlNode | None, *keys: str) -> list[YamlNode]:
    """The entries of a mapping's lists of these names."""
    lists = (child(node, key) for key in keys)
    return [item for each in lists if each and isinstance(each.value, list) for item in each.value]
