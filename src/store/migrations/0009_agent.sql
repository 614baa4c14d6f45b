INSERT INTO counters VALUES ('runs', 0), ('steps', 0);

-- People's words are in runs.task, runs.answer, runs.todo and steps.content, and in no other column here.
CREATE TABLE runs (
    seq BIGINT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    message TEXT,
    parent TEXT,
    -- The first of its parents, or itself.
    root TEXT NOT NULL,
    conversation TEXT,
    by_person BIGINT NOT NULL,
    task TEXT NOT NULL,
    brief TEXT NOT NULL,
    marked BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued',
    -- How many steps are stored, which fences the next.
    steps BIGINT NOT NULL DEFAULT 0,
    waits_for TEXT,
    due_at BIGINT NOT NULL DEFAULT 0,
    ending TEXT,
    answer TEXT,
    error TEXT,
    todo TEXT NOT NULL DEFAULT '[]',
    iterations BIGINT NOT NULL DEFAULT 0,
    tool_calls BIGINT NOT NULL DEFAULT 0,
    input_tokens BIGINT NOT NULL DEFAULT 0,
    output_tokens BIGINT NOT NULL DEFAULT 0,
    millis BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX runs_unfinished ON runs (seq) WHERE ending IS NULL;
CREATE INDEX runs_root ON runs (root);
CREATE INDEX runs_conversation ON runs (conversation, seq) WHERE conversation IS NOT NULL;
CREATE INDEX runs_by_person ON runs (seq) WHERE by_person = 1;

CREATE TABLE steps (seq BIGINT PRIMARY KEY, run TEXT NOT NULL, at BIGINT NOT NULL, content TEXT NOT NULL);
CREATE INDEX steps_run ON steps (run, seq);

-- The approvals that a run or another caller of tools has asked for.
CREATE TABLE requests (approval TEXT PRIMARY KEY, run TEXT, wants_words BIGINT NOT NULL, for_approver BIGINT NOT NULL);
CREATE INDEX requests_run ON requests (run);

-- Calls outside a run that wait, by a keyed hash of the caller, the tool and the arguments.
CREATE TABLE calls (hash TEXT PRIMARY KEY, id TEXT NOT NULL, kept_until BIGINT NOT NULL);

-- Which agent a timer wakes, and with what rights.
ALTER TABLE timers ADD COLUMN wake TEXT NOT NULL DEFAULT '{}';
-- Somebody other than the operator registered it.
ALTER TABLE processes ADD COLUMN marked BIGINT NOT NULL DEFAULT 0;
