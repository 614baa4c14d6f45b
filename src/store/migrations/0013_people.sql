-- Whose each account is, as the configuration last said. The row outlives its source, so that a mailbox stays private
-- when it is renamed or removed. `owner` is a person's id, '' for the team, and NULL while that is not known.
CREATE TABLE accounts (
    account TEXT PRIMARY KEY,
    source TEXT NOT NULL,
    owner TEXT,
    answers_for TEXT NOT NULL DEFAULT 'owner',
    shadow BIGINT NOT NULL DEFAULT 0
);
INSERT INTO accounts (account, source)
    SELECT account, source FROM messages WHERE seq IN (SELECT max(seq) FROM messages GROUP BY account);

-- The channels that may hear of an account's messages.
CREATE TABLE audiences (account TEXT NOT NULL, channel TEXT NOT NULL, PRIMARY KEY (account, channel));

-- The accounts whose messages a run, or a client of the tools, has read.
CREATE TABLE readings (reader TEXT NOT NULL, account TEXT NOT NULL, at BIGINT NOT NULL, PRIMARY KEY (reader, account));

-- The account of a case's latest message, be that a mail or not.
ALTER TABLE cases ADD COLUMN origin TEXT;
UPDATE cases SET origin = coalesce(account, (
    SELECT m.account FROM messages m WHERE m.seq IN (SELECT max(seq) FROM messages GROUP BY account)
    AND cases.notification LIKE '%"source":"' || m.source || '"%' ORDER BY m.seq DESC LIMIT 1));

-- One order can now lead to a case in each audience.
CREATE TABLE case_keys (hash TEXT NOT NULL, case_id TEXT NOT NULL, PRIMARY KEY (hash, case_id));
INSERT INTO case_keys SELECT tie, case_id FROM ties;
DROP TABLE ties;

-- The account whose text a request holds, if any.
ALTER TABLE approvals ADD COLUMN account TEXT;
UPDATE approvals SET account = (SELECT account FROM messages WHERE id = approvals.message);
-- The agent's earlier requests may quote any mailbox. Only the operator sees an account that `accounts` lacks.
UPDATE approvals SET account = 'acct_000000000000000000000000' WHERE id IN (SELECT approval FROM requests);

-- Whom each mailbox has written to. Where it was one of several, it is not known which, and `account` is ''.
CREATE TABLE recipients (person TEXT NOT NULL, account TEXT NOT NULL, PRIMARY KEY (person, account));
INSERT INTO recipients
    SELECT person, (SELECT CASE WHEN count(*) = 1 THEN min(account) ELSE '' END FROM sent_cursors) FROM written_to;
DROP TABLE written_to;

CREATE TABLE sender_corrections (
    from_address TEXT NOT NULL,
    account TEXT NOT NULL,
    seq BIGINT NOT NULL,
    message TEXT NOT NULL,
    was TEXT NOT NULL,
    label TEXT NOT NULL,
    cause TEXT NOT NULL,
    corrected_at BIGINT NOT NULL,
    PRIMARY KEY (from_address, account)
);
INSERT INTO sender_corrections
    SELECT c.from_address, m.account, c.seq, c.message, c.was, c.label, c.cause, c.corrected_at
    FROM corrections c JOIN messages m ON m.id = c.message;
DROP TABLE corrections;
ALTER TABLE sender_corrections RENAME TO corrections;

-- The counts from before have no account.
CREATE TABLE account_tallies (
    at BIGINT NOT NULL,
    name TEXT NOT NULL,
    account TEXT NOT NULL,
    count BIGINT NOT NULL,
    PRIMARY KEY (at, name, account)
);
INSERT INTO account_tallies SELECT at, name, '', count FROM tallies;
DROP TABLE tallies;
ALTER TABLE account_tallies RENAME TO tallies;

-- For a pseudonym of somebody who has acted: a person's id, an id in a chat, or a run's id.
ALTER TABLE pseudonyms ADD COLUMN actor TEXT;

-- Why an action was skipped. `note` is the same as a sentence, which may be reworded.
ALTER TABLE actions ADD COLUMN skip TEXT;
UPDATE actions SET skip = '"dismissed"' WHERE note = 'the operator dismissed it, and it may have arrived';
UPDATE actions SET skip = '"cancelled"' WHERE note = 'the operator called it off';

ALTER TABLE health RENAME COLUMN doubted_through TO replayed_through;
CREATE INDEX pseudonyms_actors ON pseudonyms (pseudonym) WHERE actor IS NOT NULL;
ALTER TABLE marks RENAME TO item_states;
