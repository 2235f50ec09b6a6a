
-- Events that no worker has looked at are left out, so that an acknowledgement writes fewer pages.
-- A search finds those by the last columns of the open index, without reading their rows. They are
-- told by their token, since an index that named the state would be written at each change of it.
UPDATE webhook_inbox SET lease_token = -1 WHERE lease_token = 0 AND state <> 'new';
CREATE INDEX webhook_inbox_resource ON webhook_inbox (resource, source, provider)
    WHERE resource IS NOT NULL AND lease_token <> 0;
CREATE INDEX webhook_inbox_reference ON webhook_inbox (reference)
    WHERE reference IS NOT NULL AND lease_token <> 0;

-- An event that is set aside or discarded before any claim gets a token that no claim has.
CREATE TRIGGER webhook_inbox_index_insert AFTER INSERT ON webhook_inbox
WHEN NEW.lease_token = 0 AND NEW.state <> 'new' BEGIN
    UPDATE webhook_inbox SET lease_token = -1 WHERE id = NEW.id;
END;
CREATE TRIGGER webhook_inbox_index_update AFTER UPDATE OF state ON webhook_inbox
WHEN NEW.lease_token = 0 AND NEW.state <> 'new' BEGIN
    UPDATE webhook_inbox SET lease_token = -1 WHERE id = NEW.id;
END;

CREATE INDEX webhook_inbox_open
    ON webhook_inbox (state, provider, source, (COALESCE(due_at, 0)), id, resource, reference)
    WHERE finished_at IS NULL;

CREATE UNIQUE INDEX webhook_inbox_totals_source ON webhook_inbox_totals (source, provider);
CREATE TRIGGER webhook_inbox_count_insert AFTER INSERT ON webhook_inbox BEGIN
    INSERT INTO webhook_inbox_totals
    VALUES (NEW.provider, NEW.source, 1, CASE NEW.origin WHEN 'webhook' THEN NEW.received_at END)
    ON CONFLICT (source, provider) DO UPDATE
    SET events = events + 1, last_accepted_at = COALESCE(excluded.last_accepted_at, last_accepted_at);
END;
CREATE TRIGGER webhook_inbox_count_delete AFTER DELETE ON webhook_inbox BEGIN
    UPDATE webhook_inbox_totals SET events = events - 1 WHERE source = OLD.source AND provider = OLD.provider;
END;
