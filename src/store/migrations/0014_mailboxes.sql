-- What each inbox held when it was last seen, by a keyed hash of the driver's key for each mail.
CREATE TABLE inbox_keys (
    account TEXT NOT NULL,
    digest BIGINT NOT NULL,
    before_start BIGINT NOT NULL,
    PRIMARY KEY (account, digest)
);

-- Every mail that was seen in an inbox, by a keyed hash of its account and its heading. This outlasts a renumbering.
CREATE TABLE headings (digest BIGINT PRIMARY KEY, before_start BIGINT NOT NULL);

CREATE TABLE reconciliations (
    account TEXT PRIMARY KEY,
    -- When the last one ended or, before the first, when the mailbox was first synced.
    at BIGINT NOT NULL,
    ended BIGINT NOT NULL,
    -- The poller's last request that has been served.
    request TEXT NOT NULL
);

-- The replies that people have sent, with a row for each recipient. `parent` is the answered mail's case key, and
-- `person` the recipient's keyed hash, as in `pseudonyms`.
CREATE TABLE answers (
    parent TEXT NOT NULL,
    person TEXT NOT NULL,
    at BIGINT NOT NULL,
    account TEXT NOT NULL,
    PRIMARY KEY (parent, person, at)
);
CREATE INDEX answers_recent ON answers (account, at);

-- It came while Postroom was not watching, so a person may have answered it already.
ALTER TABLE messages ADD COLUMN late BIGINT NOT NULL DEFAULT 0;
