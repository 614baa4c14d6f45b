-- The person who has a case, and the time until which it rests.
ALTER TABLE cases ADD COLUMN assignee TEXT;
ALTER TABLE cases ADD COLUMN snoozed_until BIGINT;
-- The seq of the message that last opened it. For an older case it is NULL until the next start.
ALTER TABLE cases ADD COLUMN latest BIGINT;
-- A keyed hash that is equal for the copies of that message in several mailboxes.
ALTER TABLE cases RENAME COLUMN latest_mail TO content;
ALTER TABLE cases DROP COLUMN account;
CREATE INDEX cases_snoozed ON cases (snoozed_until) WHERE snoozed_until IS NOT NULL;
CREATE INDEX cases_content ON cases (content) WHERE state = 'open';

CREATE TABLE case_messages (seq BIGINT PRIMARY KEY, case_id TEXT NOT NULL);
CREATE INDEX case_messages_case ON case_messages (case_id, seq);

-- `author` is a person's id, or NULL for the operator.
CREATE TABLE case_notes (id TEXT PRIMARY KEY, case_id TEXT NOT NULL, at BIGINT NOT NULL, author TEXT, text TEXT NOT NULL);
CREATE INDEX case_notes_case ON case_notes (case_id, at);

-- One row for each message that has an answer clock or is in a case. The four keyed hashes are those of the person
-- who wrote it, of another address of theirs, of its Message-ID or chat thread, and of its content.
CREATE TABLE enquiries (
    seq BIGINT PRIMARY KEY,
    account TEXT NOT NULL,
    person TEXT,
    alias TEXT,
    reference TEXT,
    content TEXT NOT NULL,
    since BIGINT NOT NULL,
    received_at BIGINT NOT NULL,
    -- NULL when it has no clock.
    due BIGINT,
    announced BIGINT NOT NULL DEFAULT 0,
    state TEXT NOT NULL DEFAULT 'waiting',
    stopped_at BIGINT
);
CREATE INDEX enquiries_running ON enquiries (seq) WHERE state = 'waiting' AND due IS NOT NULL;
CREATE INDEX enquiries_due ON enquiries (due) WHERE state = 'waiting' AND announced = 0;
CREATE INDEX enquiries_person ON enquiries (person) WHERE state = 'waiting';
CREATE INDEX enquiries_reference ON enquiries (reference);
CREATE INDEX enquiries_since ON enquiries (since);

-- A time before which the answer cannot have been written, or 0, and when Postroom first saw it.
ALTER TABLE answers ADD COLUMN written_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE answers ADD COLUMN seen_at BIGINT NOT NULL DEFAULT 0;
CREATE INDEX answers_person ON answers (person);

-- When each mailbox's Sent folder was last read to its end.
CREATE TABLE sent_readings (account TEXT PRIMARY KEY, at BIGINT NOT NULL);

-- The source's last sync before the message came, or NULL for what the first sync found.
ALTER TABLE messages ADD COLUMN watched_at BIGINT;

CREATE INDEX actions_archived ON actions (updated_at) WHERE kind = 'archive' AND state = 'done';
