"""The harnesses of the run: those of the contract suite, and one for the type that has no queue."""

from jobtide.triggers.catalog import trigger_types
from tests.scalers.harness import Case, Harness, harnesses


class Cron(Harness):
    type = "cron"
    networked = False
    add = None

    def metadata(self, port):
        window = {"start": "0 0 29 2 *", "end": "1 0 29 2 *"}
        return window | {"timezone": "Etc/UTC", "desiredReplicas": 4}

    async def parity_cases(self):
        yield Case("closed")
        always = {"start": "1 0 29 2 *", "end": "0 0 29 2 *"}
        yield Case("open", always)
        yield Case("another zone", always | {"timezone": "America/Argentina/Buenos_Aires"})
        yield Case("names", {"start": "1 0 29 FEB ?", "end": "0 0 29 feb ?"})
        yield Case("a bad schedule", {"start": "61 0 * * *"}, fails=True)


def kinds(names):
    """Those of these types or classes, or with no name all."""
    mentions = [text for name in names for text in (f'type = "{name}"', f"class {name}(")]
    found = [kind for kind in (*harnesses(mentions or [""]), Cron) if kind.type in trigger_types()]
    chosen = [kind for kind in found if not names or {kind.type, kind.__name__} & set(names)]
    return sorted(chosen, key=lambda kind: kind.type)
