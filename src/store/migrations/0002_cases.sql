INSERT INTO counters VALUES ('cases', 0), ('approvals', 0);

CREATE TABLE cases (
    seq BIGINT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL,
    -- Of its latest message, with the order ids of all.
    notification TEXT NOT NULL,
    channels TEXT NOT NULL,
    messages BIGINT NOT NULL,
    -- The account and the tie of its latest mail, for finding a colleague's answer.
    account TEXT,
    latest_mail TEXT,
    raised BIGINT NOT NULL,
    raise_at BIGINT NOT NULL,
    opened_at BIGINT NOT NULL,
    reopened_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL
);
CREATE INDEX cases_state ON cases (state, seq);
CREATE INDEX cases_due ON cases (raise_at) WHERE state = 'open';

-- Keyed hashes of the threads, orders and mails that lead to a case.
CREATE TABLE ties (tie TEXT PRIMARY KEY, case_id TEXT NOT NULL);

CREATE TABLE approvals (
    seq BIGINT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL,
    question TEXT NOT NULL,
    answer TEXT,
    message TEXT,
    -- The action that waits for it. A question has none.
    action TEXT,
    asked_at BIGINT NOT NULL,
    deadline BIGINT NOT NULL
);
CREATE INDEX approvals_pending ON approvals (deadline) WHERE state = 'pending';
