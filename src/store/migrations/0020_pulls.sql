-- The state of each pull request. `head`, `closed_at` and `clock` repeat parts of `state`, for the queries.
CREATE TABLE pulls (
    thread TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    source TEXT NOT NULL,
    state TEXT NOT NULL,
    -- Its newest commit, while it is open.
    head TEXT,
    closed_at BIGINT,
    -- When the longest wait for a review began that has yet to bring a reminder.
    clock BIGINT,
    updated_at BIGINT NOT NULL,
    -- What ties it to its cases. Triage writes this, and intake writes the rest.
    talk TEXT
);
CREATE INDEX pulls_by_head ON pulls (head) WHERE head IS NOT NULL;
CREATE INDEX pulls_by_clock ON pulls (source, clock) WHERE clock IS NOT NULL;

-- The results of the checks on a commit. They may come before the pull request that has it.
CREATE TABLE commits (
    name TEXT PRIMARY KEY,
    checks TEXT NOT NULL,
    updated_at BIGINT NOT NULL
);

-- Who has been seen to be able to push where, as a keyed hash of the repository and the login.
CREATE TABLE pushers (
    pusher TEXT PRIMARY KEY,
    updated_at BIGINT NOT NULL
);

-- Whether a route started the run, or the run that it belongs to. Such runs have a daily budget, and come last.
ALTER TABLE runs ADD COLUMN routed BIGINT NOT NULL DEFAULT 0;
CREATE INDEX runs_routed ON runs (created_at) WHERE routed = 1;
