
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

-- The check rides on a new column, which is the one way that every SQLite can add one.
ALTER TABLE webhook_inbox ADD COLUMN change TEXT CONSTRAINT webhook_inbox_states CHECK (
    CASE state
        WHEN 'done' THEN finished_at IS NOT NULL AND lease_ends_at IS NULL
        WHEN 'new' THEN finished_at IS NULL AND lease_ends_at IS NULL AND due_at IS NULL
        WHEN 'running' THEN finished_at IS NULL AND lease_ends_at IS NOT NULL
        WHEN 'waiting' THEN finished_at IS NULL AND lease_ends_at IS NULL AND due_at IS NOT NULL
        WHEN 'parked' THEN finished_at IS NULL AND lease_ends_at IS NULL AND due_at IS NULL
        WHEN 'dead' THEN finished_at IS NULL AND lease_ends_at IS NULL AND reason IS NOT NULL
        WHEN 'held' THEN finished_at IS NULL AND lease_ends_at IS NULL AND reason IS NOT NULL
        WHEN 'superseded' THEN finished_at IS NOT NULL AND lease_ends_at IS NULL
        WHEN 'discarded' THEN finished_at IS NOT NULL AND lease_ends_at IS NULL
        ELSE false
    END);

DROP INDEX webhook_inbox_new;
DROP INDEX webhook_inbox_due;
DROP INDEX webhook_inbox_leased;
DROP INDEX webhook_inbox_held;
DROP INDEX webhook_inbox_stages;
CREATE INDEX webhook_inbox_open ON webhook_inbox (state, provider, source, (COALESCE(due_at, 0)), id)
    WHERE finished_at IS NULL;
CREATE INDEX webhook_inbox_unhandled ON webhook_inbox (state, provider, source)
    WHERE state = 'superseded' OR state = 'discarded';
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
