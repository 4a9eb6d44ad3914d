"""Give both operators each Case in turn, and list what differs."""

import asyncio
import contextlib
import re
import time
import uuid
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from tests.scalers.harness import Case
from tests.scalers.parity import asks, clouds
from tests.scalers.parity.operators import Outcome, manifests
from tests.scalers.parity.recorder import Recorder
from tests.triggers.kit import count
from tests.triggers.web import serving

_REFUSED = ", which the proxy refused"
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_TIME = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?"
    r"|(?<![\w.])\d{10}(\d{3}){0,3}(\.\d+)?(?![\w.])"
)


@dataclass
class Result:
    """Of one harness."""

    kind: type
    finished: bool = False
    is_unknown: bool = False
    """The other operator has no such type."""
    misses_servers: bool = False
    """The first server names others, to which no relay leads."""
    cases: int = 0
    differences: list = field(default_factory=list)
    compared: set = field(default_factory=set)
    not_compared: set = field(default_factory=set)
    """Both hold the names of protocols."""

    def declared(self):
        for parts, reason in self.kind.parity_differences.items():
            for part in [parts] if isinstance(parts, str) else parts:
                pattern = re.compile(".*".join(map(re.escape, part.split("*"))))
                yield part, reason, [line for line in self.differences if pattern.search(line)]

    def faults(self):
        if self.is_unknown:
            return []
        declared = list(self.declared())
        known = {line for _, _, lines in declared for line in lines}
        cases = {}
        for line in self.differences:
            if line not in known:
                case, _, what = line.partition(": ")
                cases.setdefault(what, []).append(case)
        faults = [f"{', '.join(names)}: {what}" for what, names in cases.items()]
        return faults + [
            f"declared, but not seen: {part}" for part, _, seen in declared if not seen
        ]


@dataclass
class Turn:
    outcome: Outcome
    calls: dict
    """Each call, with the set of its details."""
    compared: set
    not_compared: set


async def compare(started, sides, result, say):
    """`started` is a context manager that gives a new harness."""
    async with serving(clouds.answer) as clouds_port:
        for cases in (_usual_cases, _own_cases):
            async with started() as harness:
                login = await _cloud_login(harness)
                async for case in cases(harness):
                    case = _over(_over(login, harness.parity_base()), case)
                    ours, theirs = await _turns(harness, case, sides, clouds_port)
                    if "no scaler found for type" in theirs.outcome.error:
                        result.is_unknown = result.finished = True
                        return
                    say(_shown(harness, case, ours, theirs))
                    result.cases += 1
                    result.misses_servers |= harness.redirects and not harness.parity_ports()
                    if _can_compare_requests(ours, theirs):
                        result.compared |= ours.compared | theirs.compared
                    result.not_compared |= ours.not_compared | theirs.not_compared
                    found = _differences(case, ours, theirs)
                    result.differences += [f"{case.name}: {line}" for line in found]
    result.finished = True


async def _usual_cases(harness):
    if not harness.add:
        return
    yield Case("empty")
    await harness.add(5)
    await _settled(harness, 5)
    yield Case("backlog")
    if harness.take:
        await harness.take(2)
        await _settled(harness, 5 if harness.includes_held or harness.counts_held else 3)
        yield Case("held")
    if harness.wrong_password:
        yield Case("refused", parameters=harness.wrong_password, fails=True)
    elif harness.signs_with_token and await _cloud(harness) == "aws":
        yield Case("refused", parameters=clouds.aws_keys("not-the-token"), fails=True)


async def _own_cases(harness):
    if harness.add:
        await harness.add(3)
        await _settled(harness, 3)
    async for case in harness.parity_cases():
        yield case


async def _settled(harness, wanted):
    """Some servers count late. If the count stays another, the operators are compared on that."""
    source, deadline = harness.open(), time.monotonic() + 20
    while await count(source) != wanted and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    await source.aclose()


async def _cloud(harness):
    """The cloud whose token the trigger asks for, if any."""
    source = harness.open()
    await count(source)
    await source.aclose()
    return next((cloud for cloud, *_ in harness.signed_in.tokens_asked), None)


async def _cloud_login(harness):
    """What makes a real operator sign in as the harness's FakeCredentials do."""
    given, cloud = harness.credentials(), await _cloud(harness)
    identity = getattr(given.get("identity"), "provider", given.get("identity"))
    login = Case("", env=given.get("env", {}), identity=identity)
    if identity or not cloud:
        return login
    if cloud == "azure":
        return replace(login, identity="azure-workload")
    google = {"GoogleApplicationCredentials": clouds.google_key()} if cloud == "gcp" else None
    return replace(login, parameters=google or clouds.aws_keys())


def _over(base, case):
    parts = {k: getattr(base, k) | getattr(case, k) for k in ("metadata", "parameters", "env")}
    identity = base.identity if case.identity is None else case.identity
    return replace(case, **parts, identity=identity, before=case.before or base.before)


async def _turns(harness, case, sides, clouds_port):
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
            {host + _REFUSED: set() for host in recorder.refused},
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


def _differences(case, ours, theirs):
    mine, other = ours.outcome, theirs.outcome
    if mine.error and other.error:
        if not case.fails:
            yield f"both fail: jobtide with {mine.error}; the other with {other.error}"
    elif mine.error:
        yield f"only jobtide fails, and the other reads {other.count:g}: {mine.error}"
    elif other.error:
        yield f"only the other fails, and jobtide reads {mine.count:g}: {other.error}"
    else:
        if case.fails:
            yield "neither fails"
        # Kubernetes' quantities hold thousandths.
        if abs(mine.count - other.count) > 0.0011:
            yield f"count is {mine.count:g} in jobtide and {other.count:g} in the other"
        for part in ("active", "target", "metric", "scaler"):
            if (a := getattr(mine, part)) != (b := getattr(other, part)):
                yield f"{part} is {a} in jobtide and {b} in the other"
    if _can_compare_requests(ours, theirs):
        yield from _only("jobtide", ours.calls, theirs.calls)
        yield from _only("the other", theirs.calls, ours.calls)
    else:
        refused = {call for call in ours.calls | theirs.calls if call.endswith(_REFUSED)}
        yield from (f"asked for {call}" for call in sorted(refused))


def _can_compare_requests(*turns):
    """A read that fails ends at any point, and what is not decoded may hold any call."""
    return not any(turn.outcome.error or turn.not_compared for turn in turns)


def _only(who, calls, others):
    for call, details in sorted(calls.items()):
        if call not in others:
            yield f"only {who} asks {call}"
        else:
            yield from (
                f"only {who} sends {each} in {call}" for each in sorted(details - others[call])
            )


def _shown(harness, case, *turns):
    lines = [f"\n{type(harness).__name__}, {case.name}"]
    for who, turn in zip(("jobtide", "other"), turns, strict=True):
        parts = {key: value for key, value in vars(turn.outcome).items() if value not in (None, "")}
        lines.append(f"  {who}: {', '.join(f'{key} {value}' for key, value in parts.items())}")
        lines += [f"    {call}  {' | '.join(sorted(rest))}" for call, rest in turn.calls.items()]
    return "\n".join(lines)
