
-- Format 1's workers name these columns in every step, so they now fail before they change anything.
ALTER TABLE webhook_inbox RENAME COLUMN token TO lease_token;
ALTER TABLE webhook_inbox RENAME COLUMN lease_until TO lease_ends_at;
ALTER TABLE webhook_inbox ADD COLUMN reason TEXT;
ALTER TABLE webhook_inbox ADD COLUMN scheduled_at BIGINT;
ALTER TABLE webhook_inbox ADD COLUMN interruptions BIGINT NOT NULL DEFAULT 0;

UPDATE webhook_inbox SET lease_ends_at = NULL WHERE lease_ends_at IS NOT NULL AND state <> 'running';
UPDATE webhook_inbox SET attempts = attempts - 1 WHERE state = 'running' AND attempts > 0;
UPDATE webhook_inbox SET state = 'new', lease_ends_at = NULL
WHERE state = 'running' AND EXISTS (
    SELECT 1 FROM webhook_inbox AS other
    WHERE other.resource = webhook_inbox.resource AND other.source = webhook_inbox.source
        AND other.provider = webhook_inbox.provider AND other.state = 'running' AND other.id < webhook_inbox.id);
UPDATE webhook_inbox SET state = 'parked' WHERE state = 'waiting' AND due_at IS NULL;
UPDATE webhook_inbox SET
    reason = CASE
        WHEN last_error = 'it comes from the provider''s test environment' THEN 'test_event'
        WHEN last_error LIKE 'possible duplicate: it has no id%' THEN 'possible_duplicate'
        WHEN last_error LIKE 'its worker crashed%' THEN 'crashed'
        WHEN last_error LIKE 'it was deferred more than%' THEN 'deferred_too_long'
        WHEN event_type IS NULL THEN 'unparsable'
        ELSE 'failed' END
WHERE state = 'dead';
UPDATE webhook_inbox SET state = 'held' WHERE reason IN ('test_event', 'possible_duplicate');

-- The check rides on a new column, which is the one way that every SQLite can add one. It is kept
-- small, since PostgreSQL parses it anew for each statement.
ALTER TABLE webhook_inbox ADD COLUMN change TEXT CONSTRAINT webhook_inbox_states CHECK (
    CASE
        WHEN finished_at IS NOT NULL THEN state IN ('done', 'superseded', 'discarded')
        WHEN lease_ends_at IS NOT NULL THEN state = 'running'
        WHEN due_at IS NOT NULL THEN state = 'waiting'
        WHEN reason IS NOT NULL THEN state IN ('dead', 'held')
        ELSE state IN ('new', 'parked')
    END);

DROP INDEX webhook_inbox_new;
DROP INDEX webhook_inbox_due;
DROP INDEX webhook_inbox_leased;
DROP INDEX webhook_inbox_held;
DROP INDEX webhook_inbox_stages;
CREATE INDEX webhook_inbox_unhandled ON webhook_inbox (state, provider, source)
    WHERE state = 'superseded' OR state = 'discarded';
CREATE INDEX webhook_inbox_flagged ON webhook_inbox (provider, source) WHERE reason = 'paid_after_reversal';
CREATE UNIQUE INDEX webhook_inbox_one_running ON webhook_inbox (resource, source, provider)
    WHERE state = 'running' AND resource IS NOT NULL;

-- How many events each source has, so that counting need not read the finished ones.
CREATE TABLE webhook_inbox_totals (
    provider         TEXT NOT NULL,
    source           TEXT NOT NULL,
    events           BIGINT NOT NULL,
    last_accepted_at BIGINT
);
INSERT INTO webhook_inbox_totals
SELECT provider, source, count(*), max(received_at) FILTER (WHERE origin = 'webhook')
FROM webhook_inbox GROUP BY provider, source;

-- Payments that the application watches, or that are to be looked up. What was handled of a
-- payment is not here: it is the `stage` and `change` of its events.
CREATE TABLE webhook_payments (
    resource         TEXT NOT NULL,
    source           TEXT NOT NULL,
    provider         TEXT NOT NULL,
    reference        TEXT,
    amount           TEXT,
    locator          TEXT,
    watched_at       BIGINT,
    -- Whether its watch gives a reference or an amount. Null if it is not watched.
    has_terms        BIGINT,
    is_newly_watched BIGINT NOT NULL DEFAULT 0,
    is_in_doubt      BIGINT NOT NULL DEFAULT 0,
    look_at          BIGINT,
    looks            BIGINT NOT NULL DEFAULT 0,
    expires_at       BIGINT NOT NULL,
    failing_since    BIGINT,
    last_error       TEXT,
    PRIMARY KEY (resource, source, provider)
);
CREATE INDEX webhook_payments_due ON webhook_payments (source, provider, look_at) WHERE look_at IS NOT NULL;
CREATE INDEX webhook_payments_watched ON webhook_payments (source, provider, has_terms, expires_at)
    WHERE has_terms IS NOT NULL;
CREATE INDEX webhook_payments_new ON webhook_payments (is_newly_watched) WHERE is_newly_watched = 1;
CREATE INDEX webhook_payments_reference ON webhook_payments (reference) WHERE reference IS NOT NULL;
CREATE INDEX webhook_payments_failing ON webhook_payments (provider, source) WHERE last_error IS NOT NULL;

-- What catching up remembers of each source, such as a checkpoint.
CREATE TABLE webhook_notes (
    name       TEXT NOT NULL,
    source     TEXT NOT NULL,
    provider   TEXT NOT NULL,
    value      TEXT NOT NULL,
    is_lasting BIGINT NOT NULL,
    written_at BIGINT NOT NULL,
    PRIMARY KEY (name, source, provider)
);

-- Where the application says that a provider's events keep their particulars, as JSON. While the
-- stored events are being labelled anew, `relabelled_to` is the last that was, and none runs.
CREATE TABLE webhook_layouts (provider TEXT PRIMARY KEY, paths TEXT NOT NULL, relabelled_to BIGINT);

-- Whose database this is. It has one row.
CREATE TABLE webhook_installation (public_url TEXT, key_check TEXT, revision BIGINT NOT NULL);
INSERT INTO webhook_installation (revision) VALUES (0);

-- The provider accounts that are looked after. `record` is JSON, and its secrets are encrypted.
CREATE TABLE webhook_sources (
    provider      TEXT NOT NULL,
    name          TEXT NOT NULL,
    account       TEXT NOT NULL,
    revision      BIGINT NOT NULL,
    record        TEXT NOT NULL,
    has_trouble   BIGINT NOT NULL,
    care_at       BIGINT,
    lease_token   BIGINT NOT NULL DEFAULT 0,
    lease_ends_at BIGINT NOT NULL DEFAULT 0,
    -- The name is first, so that no plan finds what is due by reading all of a provider's sources.
    PRIMARY KEY (name, provider)
);
CREATE INDEX webhook_sources_account ON webhook_sources (account, provider);
CREATE INDEX webhook_sources_revision ON webhook_sources (revision);
CREATE INDEX webhook_sources_due ON webhook_sources (care_at) WHERE care_at IS NOT NULL;
CREATE INDEX webhook_sources_troubled ON webhook_sources (has_trouble) WHERE has_trouble = 1;

-- Which stored secret verified an event, and the secrets that have leaked.
ALTER TABLE webhook_inbox ADD COLUMN secret_id BIGINT;
CREATE TABLE webhook_leaks (
    secret_id  BIGINT PRIMARY KEY,
    provider   TEXT NOT NULL,
    source     TEXT NOT NULL,
    revoked_at BIGINT NOT NULL
);

-- The latest run of deliveries whose signatures were refused, for each source.
CREATE TABLE webhook_refusals (
    provider TEXT NOT NULL,
    source   TEXT NOT NULL,
    refusals BIGINT NOT NULL,
    first_at BIGINT NOT NULL,
    last_at  BIGINT NOT NULL,
    PRIMARY KEY (provider, source)
);

-- Who changed or revealed what, and when.
CREATE TABLE webhook_audit (
    made_at  BIGINT NOT NULL,
    actor    TEXT NOT NULL,
    action   TEXT NOT NULL,
    provider TEXT,
    source   TEXT,
    event_id BIGINT,
    detail   TEXT
);
CREATE INDEX webhook_audit_time ON webhook_audit (made_at);
CREATE INDEX webhook_audit_event ON webhook_audit (event_id) WHERE event_id IS NOT NULL;
