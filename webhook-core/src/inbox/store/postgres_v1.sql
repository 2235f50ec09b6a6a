CREATE TABLE webhook_inbox_version (version BIGINT NOT NULL);

CREATE TABLE webhook_inbox (
    id          BIGSERIAL PRIMARY KEY,
    provider    TEXT COLLATE "C" NOT NULL,
    source      TEXT COLLATE "C" NOT NULL,
    event_key   TEXT COLLATE "C" NOT NULL,
    origin      TEXT NOT NULL,
    event_type  TEXT,
    resource    TEXT COLLATE "C",
    reference   TEXT,
    signed_at   BIGINT,
    received_at BIGINT NOT NULL,
    state       TEXT COLLATE "C" NOT NULL,
    due_at      BIGINT,
    lease_until BIGINT,
    token       BIGINT NOT NULL DEFAULT 0,
    attempts    BIGINT NOT NULL DEFAULT 0,
    deferrals   BIGINT NOT NULL DEFAULT 0,
    crashes     BIGINT NOT NULL DEFAULT 0,
    forced      BIGINT NOT NULL DEFAULT 0,
    stage       TEXT,
    stage_rank  BIGINT,
    finished_at BIGINT,
    last_error  TEXT,
    body        BYTEA
);

-- Compressing large bodies would take longer than committing them.
ALTER TABLE webhook_inbox ALTER COLUMN body SET STORAGE EXTERNAL;
