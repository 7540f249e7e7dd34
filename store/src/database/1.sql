-- Its one row is locked by every append, so rows of the log commit in the order of their positions.
CREATE TABLE holdgate_ledger (
    is_the_row boolean PRIMARY KEY DEFAULT true CHECK (is_the_row),
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    log_end bigint NOT NULL DEFAULT 0,
    -- Where the last decision ends.
    decided_end bigint NOT NULL DEFAULT 0,
    -- The last replica to take the advisory lock.
    acting text
);
INSERT INTO holdgate_ledger DEFAULT VALUES;

CREATE TABLE holdgate_log (
    -- The position after these records.
    log_end bigint PRIMARY KEY,
    -- Null for an import.
    replica text,
    has_decisions boolean NOT NULL,
    -- In log format 1, with checksums as for position 0.
    records bytea NOT NULL
);
-- Compression would run while the ledger's row is locked.
ALTER TABLE holdgate_log ALTER records SET STORAGE EXTERNAL;
CREATE INDEX holdgate_log_decisions ON holdgate_log (log_end) WHERE has_decisions;

-- The log's start, once retention has shortened it. It outranks holdgate_log up to its last row's end.
CREATE TABLE holdgate_kept (
    log_end bigint PRIMARY KEY,
    stored timestamptz NOT NULL DEFAULT clock_timestamp(),
    records bytea NOT NULL
);

-- One row for each run of a replica. Its bigint times are microseconds by that replica's clock.
CREATE TABLE holdgate_replicas (
    id text PRIMARY KEY,
    address inet DEFAULT inet_client_addr(),
    folder text NOT NULL,
    -- How many bytes of its spool the log holds.
    sent bigint NOT NULL DEFAULT 0,
    -- The log holds all that it recorded by then.
    whole_until bigint NOT NULL,
    seen timestamptz NOT NULL DEFAULT now(),
    -- When the others stopped waiting for it.
    lost_at bigint,
    -- It has ended, and the log holds all of its spool.
    is_done boolean NOT NULL DEFAULT false
);
CREATE INDEX holdgate_replicas_open ON holdgate_replicas (id) WHERE NOT is_done;
