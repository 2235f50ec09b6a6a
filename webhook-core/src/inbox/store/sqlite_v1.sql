CREATE TABLE webhook_inbox_version (version INTEGER NOT NULL);

CREATE TABLE webhook_inbox (
    id          INTEGER PRIMARY KEY,
    provider    TEXT NOT NULL,
    source      TEXT NOT NULL,
    event_key   TEXT NOT NULL,
    origin      TEXT NOT NULL,
    event_type  TEXT,
    resource    TEXT,
    reference   TEXT,
    signed_at   INTEGER,
    received_at INTEGER NOT NULL,
    state       TEXT NOT NULL,
    due_at      INTEGER,
    lease_until INTEGER,
    token       INTEGER NOT NULL DEFAULT 0,
    attempts    INTEGER NOT NULL DEFAULT 0,
    deferrals   INTEGER NOT NULL DEFAULT 0,
    crashes     INTEGER NOT NULL DEFAULT 0,
    forced      INTEGER NOT NULL DEFAULT 0,
    stage       TEXT,
    stage_rank  INTEGER,
    finished_at INTEGER,
    last_error  TEXT,
    body        BLOB
);
