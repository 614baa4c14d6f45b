-- One text for SQLite and PostgreSQL. Times are milliseconds since 1970, in UTC.

-- Numbers come from these rows and not from a sequence, so that they rise in commit order, without gaps.
CREATE TABLE counters (name TEXT PRIMARY KEY, value BIGINT NOT NULL);
INSERT INTO counters VALUES ('messages', 0), ('actions', 0);

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE cursors (account TEXT PRIMARY KEY, position TEXT NOT NULL);

-- What a source remembers item by item, where one position cannot say what it has seen.
CREATE TABLE marks (account TEXT NOT NULL, item TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (account, item));

CREATE TABLE messages (
    seq BIGINT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    account TEXT NOT NULL,
    source TEXT NOT NULL,
    event_type TEXT NOT NULL,
    received_at BIGINT NOT NULL,
    size BIGINT NOT NULL,
    place TEXT,
    delivery TEXT,
    flagged BIGINT NOT NULL,
    state TEXT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    due_at BIGINT NOT NULL DEFAULT 0,
    lease TEXT,
    sender TEXT,
    subject TEXT,
    details TEXT,
    verdict TEXT,
    error TEXT
);
CREATE INDEX messages_queued ON messages (account, seq) WHERE state = 'queued';
CREATE INDEX messages_quarantined ON messages (seq) WHERE state = 'quarantined';

-- Apart from messages, so that a change of state does not rewrite the body.
CREATE TABLE bodies (seq BIGINT PRIMARY KEY, format TEXT NOT NULL, partial BIGINT NOT NULL, lz4 BYTEA NOT NULL);

CREATE TABLE actions (
    seq BIGINT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    message TEXT,
    kind TEXT NOT NULL,
    destination TEXT NOT NULL,
    thread TEXT NOT NULL,
    action TEXT NOT NULL,
    state TEXT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    failures BIGINT NOT NULL DEFAULT 0,
    due_at BIGINT NOT NULL DEFAULT 0,
    -- The end of a wait that the service asked for, which a restart must not cut short.
    not_before BIGINT NOT NULL DEFAULT 0,
    lease TEXT,
    read_back TEXT,
    note TEXT,
    updated_at BIGINT NOT NULL
);
CREATE INDEX actions_message ON actions (message);
CREATE INDEX actions_ready ON actions (destination, seq) WHERE state = 'ready';
CREATE INDEX actions_thread ON actions (destination, thread, seq) WHERE state = 'ready';
CREATE INDEX actions_stuck ON actions (state) WHERE state IN ('failed', 'unknown');

CREATE TABLE pseudonyms (person TEXT PRIMARY KEY, pseudonym TEXT NOT NULL);

CREATE TABLE health (
    source TEXT PRIMARY KEY,
    last_sync BIGINT,
    fresh_until BIGINT NOT NULL DEFAULT 0,
    quiet BIGINT NOT NULL DEFAULT 0,
    ignored BIGINT NOT NULL DEFAULT 0,
    error TEXT,
    failing_since BIGINT,
    alerted BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE ledger (n BIGINT PRIMARY KEY, at BIGINT NOT NULL, message TEXT, link TEXT NOT NULL, entry TEXT NOT NULL, received BIGINT);
-- A message's first entry is found by its seq, in `received`. That index grows at its end, which spares each delivery
-- the writing of one more page.
CREATE INDEX ledger_received ON ledger (received) WHERE received IS NOT NULL;
CREATE INDEX ledger_message ON ledger (message) WHERE message IS NOT NULL AND received IS NULL;

CREATE TABLE ledger_head (n BIGINT NOT NULL, link TEXT NOT NULL);
INSERT INTO ledger_head VALUES (0, '0000000000000000000000000000000000000000000000000000000000000000');

CREATE TABLE seals (
    number BIGINT PRIMARY KEY,
    bundle TEXT NOT NULL,
    manifest_sha TEXT NOT NULL,
    end_n BIGINT NOT NULL,
    end_link TEXT NOT NULL
);
