-- The hashes of the Merkle tree's perfect subtrees of 256 entries and more. Each covers the entries after start_n, up
-- to end_n. They follow from the ledger, and a missing one is worked out again.
CREATE TABLE subtrees (start_n BIGINT NOT NULL, end_n BIGINT NOT NULL, hash TEXT NOT NULL, PRIMARY KEY (start_n, end_n));

-- What stood at the end of the last sealed bundle, as JSON. Earlier seals drop theirs.
ALTER TABLE seals ADD COLUMN standing TEXT;
