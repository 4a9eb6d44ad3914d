"""What the runner of a ScaledJob says, or why none says anything."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import msgspec

from jobtide.scaledjob.explanation.model import Explanation
from jobtide.scaledjob.local.inquiries import ask


class Answer(NamedTuple):
    has_runner: bool
    explanation: Explanation | None = None
    why_not: str = ""


async def inquire(folder: Path) -> Answer:
    try:
        if (reply := await ask(folder)) is None:
            return Answer(False, why_not="no runner is going, so no new Job starts")
        if not reply:
            return Answer(True, why_not="the runner is starting")
        return Answer(True, msgspec.json.decode(reply, type=Explanation))
    except TimeoutError:
        return Answer(True, why_not="the runner does not answer; it may be suspended, as by Ctrl-Z")
    except OSError as error:
        return Answer(True, why_not=f"the runner cannot be asked: {error.strerror or error}")
    except msgspec.DecodeError:
        return Answer(True, why_not="the runner's answer cannot be read")
