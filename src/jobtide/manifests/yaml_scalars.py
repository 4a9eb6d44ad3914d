"""The type that kubectl gives to an unquoted YAML value.

It is neither YAML 1.1 nor 1.2: `yes` and `0644` read as in the first, `0o17` and `1e3` as in
the second, and dates and `1:30` stay text.
"""

from __future__ import annotations

import base64
import math
import re

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "~ null "))
    for word in words.split(" ")
    for spelling in (word, word.title(), word.upper())
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0x[0-9a-f]+|0b[01]+|0o[0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]*)", re.I)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TAG = "tag:yaml.org,2002:"


def typed(text: str, *, quoted: bool = False, tag: str | None = None) -> Scalar:
    """The JSON value of one scalar. Raises ValueError, without the text, if it has none."""
    if tag == f"{_TAG}binary":
        try:
            return base64.b64decode(text).decode(errors="replace")
        except ValueError:
            raise ValueError("a !!binary value must be base64") from None
    if tag in (f"{_TAG}int", f"{_TAG}float", f"{_TAG}bool", f"{_TAG}null"):
        return _unquoted(text)
    return text if quoted or tag else _unquoted(text)


def _unquoted(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-." or text.startswith("._"):
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError("Kubernetes has no infinity or NaN; use a number, or put it in quotes")
    digits = text.replace("_", "")
    # Nothing longer fits in 64 bits, and Python refuses to convert very long integers.
    if len(digits) < 70 and (integer := _INTEGER.fullmatch(digits)):
        whole = int(digits, 8 if integer["octal"] else 0)
        if -(2**63) <= whole < 2**64:
            return whole
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        # kubectl sends JSON, in which it writes 1.0 as 1.
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text
