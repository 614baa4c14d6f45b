-- Its row is locked while a request is answered, so that two nodes cannot promise one time twice.
INSERT INTO counters VALUES ('meetings', 0);

-- One row for each request or cancellation. `meeting` and `person` are keyed hashes.
CREATE TABLE meetings (
    message TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    meeting TEXT NOT NULL,
    person TEXT NOT NULL,
    revision TEXT,
    -- The times that its reply accepts, and their bounds.
    holds TEXT NOT NULL,
    holds_from BIGINT,
    holds_until BIGINT,
    replaced_by TEXT,
    -- Who is told if its draft cannot be withdrawn.
    channels TEXT,
    keep_until BIGINT NOT NULL
);
CREATE INDEX meetings_meeting ON meetings (meeting);
CREATE INDEX meetings_holds ON meetings (holds_until) WHERE holds_until IS NOT NULL;
CREATE INDEX meetings_kept ON meetings (keep_until);
