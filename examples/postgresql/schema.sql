CREATE TABLE tasks (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    payload text NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    -- A worker holds the task until this time. If the worker dies, the task then waits again.
    held_until timestamptz NOT NULL DEFAULT '-infinity',
    done boolean NOT NULL DEFAULT false
);

-- Keeps the counts quick however many finished tasks pile up.
CREATE INDEX ON tasks (id) WHERE NOT done;

-- The trigger and the workers share these views, so they agree on what is waiting.
CREATE VIEW waiting_tasks AS
    SELECT * FROM tasks WHERE NOT done AND held_until < now() AND attempts < 3;
CREATE VIEW held_tasks AS
    SELECT * FROM tasks WHERE NOT done AND held_until >= now();

-- Returns the id of a task that no other worker gets, or NULL if none waits.
CREATE FUNCTION take_task() RETURNS bigint LANGUAGE sql AS $$
    UPDATE tasks SET attempts = attempts + 1, held_until = now() + interval '1 hour'
    WHERE id = (SELECT id FROM waiting_tasks ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id
$$;

CREATE FUNCTION announce_tasks() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NOTIFY tasks;
    RETURN NULL;
END
$$;
CREATE TRIGGER announce AFTER INSERT ON tasks EXECUTE FUNCTION announce_tasks();
