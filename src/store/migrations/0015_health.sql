-- A row for each channel, calendar or kind of action in a mailbox that is failing, or has just recovered. `part` is an
-- action's destination, or a calendar. `kind` is a kind of action, or '' for all of them.
CREATE TABLE outages (
    part TEXT NOT NULL,
    kind TEXT NOT NULL,
    since BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    failure TEXT NOT NULL,
    error TEXT NOT NULL,
    tried_at BIGINT NOT NULL,
    -- When it is tried again, and when with an action that has not failed yet.
    due_at BIGINT NOT NULL,
    new_due_at BIGINT NOT NULL,
    recovered BIGINT NOT NULL DEFAULT 0,
    recorded BIGINT NOT NULL DEFAULT 0,
    alerted BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (part, kind)
);

-- It was queued again because its destination had recovered, so another refusal is about the action itself.
ALTER TABLE actions ADD COLUMN revived BIGINT NOT NULL DEFAULT 0;
-- It had failed before its destination recovered from an announced outage, so another timeout is about the action too.
ALTER TABLE actions ADD COLUMN outlasted BIGINT NOT NULL DEFAULT 0;

-- The last sync failed, and yet it got through the inbox.
ALTER TABLE health ADD COLUMN partial BIGINT NOT NULL DEFAULT 0;
-- `alerted` now says how grave the last alert was. 2 is a stop.
UPDATE health SET alerted = 2 WHERE alerted = 1;

-- Triaged requests to meet, and cancellations behind them, that wait for a calendar.
CREATE TABLE deferred_replies (
    seq BIGINT PRIMARY KEY,
    message TEXT NOT NULL,
    account TEXT NOT NULL,
    since BIGINT NOT NULL
);
