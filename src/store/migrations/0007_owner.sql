-- Personal data: a mail's From address, in lower case. `sender` holds its Reply-To, where it has one.
ALTER TABLE messages ADD COLUMN from_address TEXT;

-- Whom the owner has written to, by the same keyed hash of an address as in `pseudonyms`.
CREATE TABLE written_to (person TEXT PRIMARY KEY);

-- How far each mailbox's Sent folder has been read.
CREATE TABLE sent_cursors (account TEXT PRIMARY KEY, position TEXT NOT NULL);

-- One for each sender. `from_address` is personal data; `seq` and `message` are those of the corrected mail.
CREATE TABLE corrections (
    from_address TEXT PRIMARY KEY,
    seq BIGINT NOT NULL,
    message TEXT NOT NULL,
    was TEXT NOT NULL,
    label TEXT NOT NULL,
    cause TEXT NOT NULL,
    corrected_at BIGINT NOT NULL
);
