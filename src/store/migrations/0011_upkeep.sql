-- Counts for each quarter of an hour, so that they add up to days in any time zone.
CREATE TABLE tallies (at BIGINT NOT NULL, name TEXT NOT NULL, count BIGINT NOT NULL, PRIMARY KEY (at, name));

-- After a restore: this source's messages up to this seq may have been handled by the installation that was lost.
ALTER TABLE health ADD COLUMN doubted_through BIGINT NOT NULL DEFAULT 0;
