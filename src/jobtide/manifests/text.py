"""The bytes of a user's file as text."""

from __future__ import annotations


class TextError(Exception):
    """A file cannot be read at some line. The message gives the fix, and never quotes a value."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")
        self.line, self.message = line, message


def decode(data: bytes) -> str:
    """A byte-order mark stays, so that the text encodes to the same bytes. Raises TextError."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        *above, line = data[: error.start].split(b"\n")
        raise TextError(
            len(above) + 1,
            f"byte {len(line) + 1} of this line is not UTF-8, as in a file that was saved as UTF-16"
            " or Windows-1252; save the file as UTF-8",
        ) from None
