-- Counts for each quarter of an hour, so that they add up to days in any time zone.
CREATE TABLE tallies (at BIGINT NOT NULL, name TEXT NOT NULL, count BIGINT NOT NULL, PRIMARY KEY (at, name));
