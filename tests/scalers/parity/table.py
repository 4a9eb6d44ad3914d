"""The results as a Markdown table, with a row for each type."""

import itertools


def table(results):
    rows = ["| Type | Cases | Reading | Requests | Why |", "|---|---|---|---|---|"]
    for type, group in itertools.groupby(results, lambda result: result.kind.type):
        own = list(group)
        if not any(result.is_unknown for result in own):
            rows.append(f"| `{type}` | {' | '.join(_cells(own))} |")
    if unknown := sorted({result.kind.type for result in results if result.is_unknown}):
        rows.append(f"\nThe other operator lacks {', '.join(f'`{type}`' for type in unknown)}.")
    return "\n".join(rows)


def _cells(results):
    ran = [result for result in results if not result.kind.parity_skip]
    if not ran:
        return "0", "Not compared", "Not compared", results[0].kind.parity_skip
    cases = str(sum(result.cases for result in ran))
    if not all(result.finished and not result.faults() for result in ran):
        return cases, "**Failed**", "**Failed**", ""
    lines = [line.partition(": ")[2] for result in ran for line in result.differences]
    of_requests = [line for line in lines if {"asks", "sends"} & set(line.split()[2:4])]
    reading = "Same" if len(of_requests) == len(lines) else "Differs"
    requests = "Differ" if of_requests else "Same"
    left_out = sorted({name for result in ran for name in result.not_compared})
    if not any(result.compared for result in ran):
        requests = "Not compared"
    elif left_out:
        requests += f"; not compared over {' or '.join(left_out)}"
    if requests != "Not compared" and any(result.misses_servers for result in ran):
        requests += "; first server only"
    reasons = dict.fromkeys(reason for result in ran for _, reason, _ in result.declared())
    return cases, reading, requests, " ".join(f"{reason.rstrip('.')}." for reason in reasons)
