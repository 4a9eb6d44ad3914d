"""The harnesses of the run: those of the contract suite, and one for the type that has no queue."""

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


def kinds():
    return sorted([*harnesses(), Cron], key=lambda kind: kind.type)
