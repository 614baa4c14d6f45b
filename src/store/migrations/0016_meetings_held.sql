-- A draft holds no time. `holds` counts only once its reply is approved or is found in Sent, so the drafts of
-- earlier releases lose their holds here.

-- The action that sends its reply, once a person has approved that.
ALTER TABLE meetings ADD COLUMN approved TEXT;
UPDATE meetings SET approved = approvals.action FROM approvals
WHERE approvals.message = meetings.message AND approvals.state = 'approved' AND approvals.action IS NOT NULL;

-- Whether its reply was found in Sent, and when Sent was last searched for it.
ALTER TABLE meetings ADD COLUMN sent BIGINT NOT NULL DEFAULT 0;
ALTER TABLE meetings ADD COLUMN searched_at BIGINT NOT NULL DEFAULT 0;

-- A person has given up its times.
ALTER TABLE meetings ADD COLUMN released BIGINT NOT NULL DEFAULT 0;
