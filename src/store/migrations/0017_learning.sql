-- One for each corrected mail. `from_address` is personal data.
CREATE TABLE mail_corrections (
    seq BIGINT PRIMARY KEY,
    message TEXT NOT NULL UNIQUE,
    account TEXT NOT NULL,
    from_address TEXT NOT NULL,
    was TEXT NOT NULL,
    label TEXT NOT NULL,
    cause TEXT NOT NULL,
    corrected_at BIGINT NOT NULL,
    -- Triage's own verdict, if the correction has taken its place in `messages`.
    first_verdict TEXT,
    -- What it says of its sender's promotions, if anything, and whether a later correction has the last word on them.
    promotions TEXT,
    replaced BIGINT NOT NULL DEFAULT 0
);
-- Every earlier correction but `marketing` kept its sender's mail in the inbox, so it goes on doing that.
INSERT INTO mail_corrections (seq, message, account, from_address, was, label, cause, corrected_at, promotions)
    SELECT seq, message, account, from_address, was, label, cause, corrected_at,
        CASE WHEN label = 'marketing' THEN 'unwanted_even_typed' ELSE 'wanted' END
    FROM corrections;
DROP TABLE corrections;
ALTER TABLE mail_corrections RENAME TO corrections;
CREATE INDEX corrections_sender ON corrections (from_address);
INSERT INTO counters VALUES ('corrections', 0);
CREATE INDEX case_keys_case ON case_keys (case_id);

-- What the personal models learn from. `inputs` is empty until the next fit has read the mail.
CREATE TABLE examples (
    seq BIGINT PRIMARY KEY,
    message TEXT NOT NULL UNIQUE,
    account TEXT NOT NULL,
    lesson TEXT NOT NULL,
    label TEXT NOT NULL,
    at BIGINT NOT NULL,
    inputs BYTEA NOT NULL,
    chances TEXT
);
CREATE INDEX examples_account ON examples (account, lesson);
-- One for each person, and one for the team. It can always be fitted again, and is out of date while `fitted` is
-- behind `revision`.
CREATE TABLE personal_models (learner TEXT PRIMARY KEY, revision BIGINT NOT NULL, fitted BIGINT NOT NULL, lz4 BYTEA NOT NULL);
-- The mails whose marks the next look at a mailbox reads: those after `after_seq`, up to `until_seq`.
CREATE TABLE mark_readings (account TEXT PRIMARY KEY, at BIGINT NOT NULL, after_seq BIGINT NOT NULL, until_seq BIGINT NOT NULL);
-- The corrections from before are the first examples, which each mailbox's next message finds to be unfitted.
INSERT INTO examples
    SELECT c.seq, c.message, c.account, CASE WHEN c.cause = 'command' THEN 'corrected' ELSE 'not_marketing' END, c.label,
        c.corrected_at, CAST('' AS BYTEA), NULL
    FROM corrections c;
INSERT INTO personal_models
    SELECT DISTINCT coalesce('owner ' || a.owner, c.account), 1, 0, CAST('' AS BYTEA)
    FROM corrections c LEFT JOIN accounts a ON a.account = c.account;
