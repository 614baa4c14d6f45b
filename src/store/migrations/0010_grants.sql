-- OAuth tokens, encrypted. Whoever holds the lease is refreshing them.
CREATE TABLE grants (id TEXT PRIMARY KEY, sealed BYTEA NOT NULL, lease TEXT, leased_until BIGINT NOT NULL);
