"""Text that envsubst, Flux or Kustomize will fill in before the manifest is applied."""

from __future__ import annotations

import re

_BRACED = re.compile(r"\$\{[^{}\n]+\}")
_ANY = re.compile(rf"{_BRACED.pattern}|\$\([\w.-]+\)|\$[A-Z_][A-Z0-9_]+")
# Characters for private use, which YAML takes for letters.
_MASK, _UNMASK = str.maketrans("{}", "\ue000\ue001"), str.maketrans("\ue000\ue001", "{}")


def has_placeholder(value: object) -> bool:
    return isinstance(value, str) and bool(_ANY.search(value))


def masked(text: str) -> str:
    """Text of the same length in which `${NAME}` is a plain word, even inside `{}` and `[]`."""
    return _BRACED.sub(lambda found: found[0].translate(_MASK), text)


def unmasked(text: str) -> str:
    return text.translate(_UNMASK)
