-- How often in a row the process has ended while it was trying this message, and no other, for a crash.
ALTER TABLE messages ADD COLUMN strikes BIGINT NOT NULL DEFAULT 0;
