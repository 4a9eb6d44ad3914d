"""Where each task framework keeps its tasks, and the one query that counts them.

In the SQL, $1 is the queue, and $2 is `rescueAfter` or NULL. {table} is the table of a queue that
has its own.
"""

from __future__ import annotations

import base64
import contextlib
import zlib
from collections.abc import Callable
from typing import Literal

import msgspec

from jobtide.triggers.holders import MOST_HOLDERS

MOST_TASKS = 10_000
"""A read counts no more waiting tasks than this, and no more held ones."""
SETTINGS = (
    # A scan of a table reads finished tasks too, and the other two read all before any LIMIT.
    *("enable_seqscan = off", "enable_bitmapscan = off", "enable_sort = off"),
    # A plan that cannot avoid those looks so dear that it would be compiled, or given workers.
    *("jit = off", "max_parallel_workers_per_gather = 0"),
    # Oban and Rails store UTC with no zone.
    "timezone = 'UTC'",
    # Where row security would hide tasks, this makes the query fail.
    "row_security = off",
)
_LONGEST_PAYLOAD = 8000

Name = Literal["procrastinate", "river", "oban", "pg-boss", "solid-queue", "pgmq"]


class Framework(msgspec.Struct, frozen=True, kw_only=True):
    due: str
    """A row for each task whose time has come. Of those with the same `lock`, one can run.

    It leaves out tasks behind a lock that is taken, where they could hide others past the limit.
    """
    taken: str
    """A row for each task that was taken: its `holder`, `lock` and `expires_at`, and what it
    `becomes` then, which is 'waiting', 'held' or 'lost'."""
    locked: str = "false"
    """Whether a task with `due.lock` must wait for another."""
    next_due: str = "NULL"
    paused: str = "false"
    exists: str = "true"
    channel: str = "NULL"
    """Where the framework announces new tasks."""
    queue_in: Callable[[str], str] | None = None
    """Finds the queue's name in a NOTIFY's payload, where queues share that channel."""
    schema: str = ""
    """By default, the connection's search path."""
    since: str = ""
    """The oldest version that has the tables and columns."""
    names_holders: bool = False
    stranded: str = "false"
    """Which rows of `taken` no new worker may rescue unless the user follows `rescue_advice`."""
    rescue_advice: str = ""

    def query(self, queue: str) -> str:
        due, taken, next_due = (
            part.replace("{most}", str(MOST_TASKS)).replace("{table}", quoted(f"q_{queue.lower()}"))
            for part in (self.due, self.taken, self.next_due)
        )
        return f"""
            WITH typed AS (SELECT $1::text, $2::interval),
            taken AS MATERIALIZED (
                SELECT *, CASE WHEN expires_at > now() THEN 'held' ELSE becomes END AS counts_as
                FROM ({taken} LIMIT {MOST_TASKS}) AS task (holder, lock, expires_at, becomes)
            ),
            due AS MATERIALIZED ({due} LIMIT {MOST_TASKS}),
            free AS (
                SELECT lock FROM due WHERE lock IS NULL OR ({self.locked}) IS NOT TRUE
                UNION ALL SELECT lock FROM taken WHERE counts_as = 'waiting'
            )
            SELECT
                CASE WHEN {self.paused} THEN 0 ELSE (
                    SELECT count(*) - count(lock) + count(DISTINCT lock) FROM free
                ) END AS waiting,
                (SELECT count(*) FROM taken WHERE counts_as = 'held') AS held,
                (SELECT count(*) FROM taken WHERE {self.stranded}) AS stranded,
                ARRAY(
                    SELECT DISTINCT left(holder, 255) FROM taken
                    WHERE counts_as = 'held' AND holder <> '' LIMIT {MOST_HOLDERS + 1}
                ) AS holders,
                (SELECT count(*) = {MOST_TASKS} FROM due) AS is_cut,
                extract(epoch FROM least(
                    now() + interval '1 day',
                    (SELECT min(expires_at) FROM taken WHERE expires_at > now()),
                    CASE WHEN (SELECT count(*) < {MOST_TASKS} FROM due)
                        THEN ({next_due})::timestamptz END
                ) - now())::float8 AS changes_in_s,
                {self.exists} AS exists,
                ({self.channel})::text AS channel
        """


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _first_in_index(table: str, states: str, priorities: str) -> str:
    """The next `scheduled_at`, by an index that has the state and the priority before it."""
    return f"""
        SELECT min((
            SELECT min(scheduled_at) FROM {table} AS job
            WHERE job.state = wanted.state AND queue = $1 AND job.priority = level
                AND scheduled_at > now()
        )) FROM unnest('{{{states}}}'::{table.removesuffix("s")}_state[]) AS wanted (state),
            unnest('{{{priorities}}}'::int[]) AS level
    """


class _Announcement(msgspec.Struct):
    queue: str


def _queue_in_json(payload: str) -> str:
    """Oban may compress it with gzip, and put it in Base64."""
    with contextlib.suppress(ValueError, RecursionError, zlib.error, msgspec.DecodeError):
        if not payload.startswith("{"):
            unzip = zlib.decompressobj(wbits=31).decompress
            payload = unzip(base64.b64decode(payload), _LONGEST_PAYLOAD).decode()
        return msgspec.json.decode(payload, type=_Announcement).queue
    return ""


_PROCRASTINATE = Framework(
    since="3.1",
    due="""
        SELECT lock, priority, id FROM procrastinate_jobs
        WHERE status = 'todo' AND queue_name || '' = $1  -- The index by queue has finished tasks.
            AND (scheduled_at IS NULL OR scheduled_at <= now())
            AND (lock IN (
                SELECT lock FROM procrastinate_jobs WHERE status = 'doing' AND lock IS NOT NULL
            )) IS NOT TRUE
        ORDER BY priority DESC, id
    """,
    # Only a lock's first task can run, though it be in another queue or not due yet.
    locked="""
        id NOT IN (
            SELECT DISTINCT ON (ahead.lock) ahead.id
            FROM (SELECT * FROM due WHERE lock IS NOT NULL ORDER BY priority, id DESC LIMIT 1) AS z,
            LATERAL (
                SELECT lock, priority, id FROM procrastinate_jobs
                WHERE status = 'todo' AND priority > z.priority
                UNION ALL SELECT lock, priority, id FROM procrastinate_jobs
                WHERE status = 'todo' AND priority = z.priority AND id <= z.id
            ) AS ahead
            WHERE (ahead.lock IN (SELECT lock FROM due)) IS TRUE  -- A hash, and never a loop.
            ORDER BY ahead.lock, ahead.priority DESC, ahead.id
        )
    """,
    taken="""
        SELECT NULL, lock, coalesce(last_heartbeat + coalesce($2, '30 s'), '-infinity'),
            CASE WHEN $2 IS NULL THEN 'lost' ELSE 'waiting' END
        FROM procrastinate_jobs LEFT JOIN procrastinate_workers AS worker ON worker.id = worker_id
        WHERE status = 'doing' AND queue_name || '' = $1
        ORDER BY lock
    """,
    next_due="""
        SELECT min(scheduled_at) FROM procrastinate_jobs
        WHERE status = 'todo' AND queue_name || '' = $1 AND scheduled_at > now()
    """,
    channel="'procrastinate_queue_v1#' || $1",
    stranded="counts_as = 'lost'",
    rescue_advice="If your workers retry stalled jobs, set rescueAfter to start one for them.",
)

_RIVER = Framework(
    since="0.5",
    due="""
        SELECT NULL::text AS lock
        FROM unnest('{available,retryable,scheduled}'::river_job_state[]) AS wanted (state),
            generate_series(1, 4) AS level,
            LATERAL (
                SELECT FROM river_job AS job
                WHERE job.state = wanted.state AND queue = $1 AND priority = level
                    AND scheduled_at <= now()
                OFFSET 0
            ) AS found
    """,
    # A live leader rescues by itself, so a task that it leaves alone has a longer timeout.
    taken="""
        SELECT attempted_by[cardinality(attempted_by)], NULL,
            greatest(
                attempted_at + coalesce($2, '1 h'), (SELECT max(expires_at) FROM river_leader)
            ),
            CASE WHEN attempt < max_attempts THEN 'waiting' ELSE 'lost' END
        FROM river_job WHERE state = 'running' AND queue = $1
    """,
    next_due=_first_in_index("river_job", "available,retryable,scheduled", "1,2,3,4"),
    paused="EXISTS (SELECT FROM river_queue WHERE name = $1 AND paused_at IS NOT NULL)",
    channel="current_schema() || '.river_insert'",
    queue_in=_queue_in_json,
    names_holders=True,
)

_OBAN = Framework(
    since="2.0",
    due="""
        SELECT NULL::text AS lock FROM oban_jobs
        WHERE state = 'available' AND queue = $1 AND attempt < max_attempts
        UNION ALL SELECT NULL
        FROM unnest('{retryable,scheduled}'::oban_job_state[]) AS wanted (state),
            generate_series(0, 9) AS level,
            LATERAL (
                SELECT FROM oban_jobs AS job
                WHERE job.state = wanted.state AND queue = $1 AND priority = level
                    AND scheduled_at <= now() AND attempt < max_attempts
                OFFSET 0
            ) AS found
    """,
    # Without Lifeline a task may run for any time, and nothing tells that its worker has died.
    # Oban for Python, which alone has the table oban_leaders, always runs Lifeline.
    taken="""
        SELECT regexp_replace(attempted_by[1], '^.*@', ''), NULL,
            attempted_at::timestamptz + coalesce(lifeline, '1 h'),
            CASE WHEN lifeline IS NULL THEN 'held'
                WHEN attempt < max_attempts THEN 'waiting' ELSE 'lost' END
        FROM oban_jobs, coalesce(
            $2, CASE WHEN to_regclass('oban_leaders') IS NOT NULL THEN interval '5 min' END
        ) AS lifeline
        WHERE state = 'executing' AND queue = $1
    """,
    next_due=_first_in_index("oban_jobs", "retryable,scheduled", "0,1,2,3,4,5,6,7,8,9"),
    channel="current_schema() || '.oban_insert'",
    queue_in=_queue_in_json,
    schema="public",
    names_holders=True,
    stranded="counts_as = 'held' AND expires_at <= now()",
    rescue_advice="If your workers run Lifeline, set rescueAfter to start one for them.",
)

_PG_BOSS_LOCK = """
    CASE WHEN policy IN ('singleton', 'stately', 'key_strict_fifo')
        THEN coalesce(singleton_key, '') END
"""
_PG_BOSS = Framework(
    since="12.19",
    # An expired task lets go of its key when a new worker fails it, unless the order is strict.
    due=f"""
        SELECT {_PG_BOSS_LOCK} AS lock FROM job AS own
        WHERE name = $1 AND state IN ('created', 'retry') AND NOT blocked AND start_after <= now()
            AND (
                {_PG_BOSS_LOCK} IN (SELECT lock FROM taken WHERE counts_as = 'held')
                OR policy = 'key_strict_fifo' AND EXISTS (
                    SELECT FROM job
                    WHERE name = $1 AND singleton_key = own.singleton_key
                        AND policy = 'key_strict_fifo' AND state IN ('active', 'retry', 'failed')
                        AND NOT (state = 'retry' AND start_after <= now())
                    OFFSET 0
                )
            ) IS NOT TRUE
    """,
    # Whoever looks for expired tasks keeps all others from doing so for a minute.
    taken=f"""
        SELECT NULL, {_PG_BOSS_LOCK},
            greatest(
                least(
                    started_on + expire_seconds * interval '1s',
                    heartbeat_on + heartbeat_seconds * interval '1s'
                ),
                (
                    SELECT coalesce((to_jsonb(q) ->> 'monitor_claim_on')::timestamptz, monitor_on)
                    FROM queue AS q WHERE name = $1
                ) + interval '1 minute'
            ),
            CASE WHEN retry_count < retry_limit THEN 'waiting' ELSE 'lost' END
        FROM job WHERE name = $1 AND state = 'active'
    """,
    next_due="""
        SELECT min((
            SELECT start_after FROM job
            WHERE name = $1 AND job.state = wanted.state AND job.state IN ('created', 'retry')
                AND NOT blocked AND start_after > now()
            ORDER BY start_after LIMIT 1
        )) FROM unnest('{created,retry}'::job_state[]) AS wanted (state)
    """,
    exists="EXISTS (SELECT FROM queue WHERE name = $1)",
    channel="'pgboss_' || left(encode(sha224(convert_to(current_schema(), 'UTF8')), 'hex'), 24)",
    queue_in=str,
    schema="pgboss",
    stranded="counts_as = 'waiting'",
    rescue_advice="A new worker finds them only if it calls supervise(), or runs for a minute.",
)

_SOLID_QUEUE = Framework(
    since="1.0",
    # A dispatcher, as it starts, drops expired semaphores and releases expired blocked tasks.
    due="""
        SELECT NULL::text AS lock FROM solid_queue_ready_executions WHERE queue_name = $1
        UNION ALL SELECT (SELECT concurrency_key FROM solid_queue_jobs WHERE id = job_id)
        FROM solid_queue_scheduled_executions WHERE scheduled_at <= now() AND queue_name = $1
        UNION ALL SELECT concurrency_key
        FROM solid_queue_blocked_executions WHERE expires_at <= now() AND queue_name = $1
    """,
    locked="""
        SELECT value <= 0 AND expires_at > now() FROM solid_queue_semaphores WHERE key = due.lock
    """,
    # A dead worker's tasks are failed, never run again.
    taken="""
        SELECT hostname, NULL,
            coalesce(last_heartbeat_at::timestamptz + coalesce($2, '5 min'), '-infinity'), 'lost'
        FROM solid_queue_claimed_executions
        LEFT JOIN solid_queue_processes AS process ON process.id = process_id
        WHERE (SELECT queue_name FROM solid_queue_jobs WHERE id = job_id) = $1
    """,
    # Of any queue, since these indexes do not have it.
    next_due="""
        least(
            (SELECT min(scheduled_at) FROM solid_queue_scheduled_executions
                WHERE scheduled_at > now()),
            (SELECT min(expires_at) FROM solid_queue_blocked_executions WHERE expires_at > now()),
            (SELECT min(expires_at) FROM solid_queue_semaphores WHERE expires_at > now())
        )
    """,
    paused="EXISTS (SELECT FROM solid_queue_pauses WHERE queue_name = $1)",
    names_holders=True,
)

_PGMQ = Framework(
    since="1.0",
    due="SELECT NULL::text AS lock FROM {table} WHERE vt <= now()",
    # Messages that were sent with a delay are out of sight too, and have never been read.
    taken="""
        SELECT NULL, NULL, vt, 'waiting'
        FROM (SELECT vt, read_ct FROM {table} WHERE vt > now() ORDER BY vt LIMIT {most}) AS hidden
        WHERE read_ct > 0
    """,
    next_due="SELECT min(vt) FROM {table} WHERE vt > now()",
    channel="'pgmq.q_' || lower($1) || '.INSERT'",
    schema="pgmq",
)

FRAMEWORKS: dict[Name, Framework] = {
    "procrastinate": _PROCRASTINATE,
    "river": _RIVER,
    "oban": _OBAN,
    "pg-boss": _PG_BOSS,
    "solid-queue": _SOLID_QUEUE,
    "pgmq": _PGMQ,
}
