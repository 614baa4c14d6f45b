-- The daemons that share a PostgreSQL database, a row for each term. `seen_at` is by the database's own clock.
CREATE TABLE nodes (term TEXT PRIMARY KEY, process TEXT NOT NULL, seat TEXT, seen_at BIGINT NOT NULL);

-- What only one node may do at a time.
CREATE TABLE duties (name TEXT PRIMARY KEY, term TEXT NOT NULL REFERENCES nodes ON DELETE CASCADE);

CREATE INDEX actions_leased ON actions (destination) WHERE lease IS NOT NULL;
