-- From here on the log may hold records of format 2. A replica that reads only format 1 can no
-- longer join the roster, even over a connection that it opened earlier.
ALTER TABLE holdgate_replicas ADD CONSTRAINT holdgate_needs_a_newer_release
    CHECK (reads_format >= 2 OR is_done OR lost_at IS NOT NULL);

-- The encrypted pairs that a shadow test keeps for review. Times are microseconds since 1970.
CREATE TABLE IF NOT EXISTS holdgate_pairs (
    id text PRIMARY KEY,
    expires bigint NOT NULL,
    sealed bytea NOT NULL
);
