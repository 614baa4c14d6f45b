-- Somebody asked to undo it while it may have taken effect. Its next attempt finds out, and reverses it if so.
ALTER TABLE actions ADD COLUMN called_off BIGINT NOT NULL DEFAULT 0;
