"""Give each operator one Case, and note what it reads and asks."""

import contextlib
import re
import time
import uuid
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from tests.scalers.parity import asks
from tests.scalers.parity.operators import Outcome, manifests
from tests.scalers.parity.recorder import Recorder

REFUSED = ", which the proxy refused"
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_TIME = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?"
    r"|(?<![\w.])\d{10}(\d{3}){0,3}(\.\d+)?(?![\w.])"
)


@dataclass
class Turn:
    outcome: Outcome
    calls: dict
    """Each call, with the set of its details."""
    compared: set
    not_compared: set


async def take_turns(harness, case, sides, clouds_port):
    name = f"case-{uuid.uuid4().hex[:8]}"
    async with contextlib.AsyncExitStack() as stack:
        # Both first, so that neither operator meets a ScaledObject whose Secret it has yet to see.
        turns = [await _prepare(stack, harness, case, side, name, clouds_port) for side in sides]
        return [await turn() for turn in turns]


async def _prepare(stack, harness, case, side, name, clouds_port):
    recorder = Recorder(side.authority, harness.parity_hosts(), clouds_port)
    stack.push_async_callback(recorder.aclose)
    await recorder.proxy(side.proxy_port)
    for server in {harness.port, *harness.parity_ports()} - {None}:
        await recorder.relay(server)
    recorder.rewrites = harness.redirects and len(recorder.relays) > 1
    relays = {str(server): str(relay) for server, relay in recorder.relays.items()}
    port = recorder.relays.get(harness.port)

    def as_text(values):
        return {
            key: _replaced(str(value).lower() if isinstance(value, bool) else str(value), relays)
            for key, value in values.items()
            if value is not None
        }

    metadata = as_text(harness.metadata(port) | case.metadata)
    parameters, env = as_text(harness.parameters(port) | case.parameters), as_text(case.env)
    identity = case.identity
    identity = {"provider": identity} if identity and isinstance(identity, str) else identity
    needs, scaled_object = manifests(name, harness.type, metadata, parameters, env, identity)
    await stack.enter_async_context(side.holding([*harness.parity_objects(), *needs]))
    names = dict.fromkeys([*relays, *relays.values()], "PORT") | {name: "OBJECT"}

    def plain(text):
        text = text.replace(harness.name, "NAME").replace(side.kube.namespace, "NAMESPACE")
        return harness.parity_normalise(re.sub(_UUID, "UUID", _replaced(text, names)))

    async def turn():
        if case.before:
            case.before()
        async with side.holding([scaled_object]):
            outcome = await side.outcome(scaled_object)
            await recorder.quiet()
            sent = [(host, bytes(data)) for host, data in recorder.sent if data]
        await side.gone(scaled_object)
        outcome = replace(outcome, metric=outcome.metric and plain(outcome.metric))
        made = Turn(
            outcome,
            {host + REFUSED: set() for host in recorder.refused},
            set(),
            set(),
        )
        values = {*metadata.values(), *parameters.values(), *env.values()} - {"true", "false"}
        for host, data in sent:
            protocol, calls = asks.decode(data, host, values)
            (made.not_compared if calls is None else made.compared).add(protocol)
            for call in calls or ():
                call, *details = (plain(" ".join(each.split())) for each in timeless(*call))
                made.calls.setdefault(call, set()).update(details)
        return made

    return turn


def _replaced(text, words):
    return re.sub(r"case-\w{8}|(?<!\d)\d{4,5}(?!\d)", lambda m: words.get(m[0], m[0]), text)


def timeless(call, details):
    """The latest time in a request becomes TIME, and each other says how long before it is."""
    texts = [call, *details]
    times = {m[0]: _seconds(m[0]) for text in texts for m in _TIME.finditer(text)}
    recent = {text: at for text, at in times.items() if abs(at - time.time()) < 400 * 86400}

    def shown(match):
        if match[0] not in recent:
            return match[0]
        before_s = 5 * round((max(recent.values()) - recent[match[0]]) / 5)
        return f"TIME-{before_s}s" if before_s else "TIME"

    return [_TIME.sub(shown, text) for text in texts]


def _seconds(text):
    if "-" not in text:
        return float(text[:10])
    at = datetime.fromisoformat(text)
    return at.replace(tzinfo=at.tzinfo or UTC).timestamp()
