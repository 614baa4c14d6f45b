INSERT INTO counters VALUES ('timers', 0);

-- A timer that has ended has no due_at. Only a configured one keeps its row then, so that no start sets it again.
CREATE TABLE timers (
    seq BIGINT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    name TEXT,
    content TEXT NOT NULL,
    channels TEXT NOT NULL,
    schedule TEXT NOT NULL,
    configured BIGINT NOT NULL,
    state TEXT NOT NULL,
    due_at BIGINT,
    fired BIGINT NOT NULL
);
CREATE INDEX timers_due ON timers (due_at);

CREATE TABLE processes (id TEXT PRIMARY KEY, name TEXT NOT NULL, metadata TEXT NOT NULL, deadline BIGINT NOT NULL);
CREATE INDEX processes_deadline ON processes (deadline);
