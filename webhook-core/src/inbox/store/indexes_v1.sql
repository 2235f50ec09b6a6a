
CREATE UNIQUE INDEX webhook_inbox_identity ON webhook_inbox (event_key, source, provider);
CREATE INDEX webhook_inbox_new ON webhook_inbox (provider, id) WHERE state = 'new';
CREATE INDEX webhook_inbox_due ON webhook_inbox (provider, due_at, id) WHERE due_at IS NOT NULL;
CREATE INDEX webhook_inbox_leased ON webhook_inbox (lease_until) WHERE lease_until IS NOT NULL;
CREATE INDEX webhook_inbox_held ON webhook_inbox (resource, source, provider, state, id)
    WHERE state = 'waiting' OR state = 'running';
CREATE INDEX webhook_inbox_stages ON webhook_inbox (resource, source, provider, stage_rank)
    WHERE stage_rank IS NOT NULL;
