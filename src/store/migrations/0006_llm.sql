-- What the language model has said about a message that is still queued. Its verdict takes over from this.
ALTER TABLE messages ADD COLUMN advice TEXT;

-- The tokens that triage has spent, by the owner's calendar day.
CREATE TABLE llm_days (day TEXT PRIMARY KEY, tokens BIGINT NOT NULL);
