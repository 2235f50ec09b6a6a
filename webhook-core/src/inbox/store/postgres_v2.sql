
-- Compared with the inbox's own columns, so they sort as those do.
ALTER TABLE webhook_inbox_totals ALTER provider TYPE TEXT COLLATE "C", ALTER source TYPE TEXT COLLATE "C";
ALTER TABLE webhook_notes ALTER provider TYPE TEXT COLLATE "C", ALTER source TYPE TEXT COLLATE "C";
ALTER TABLE webhook_layouts ALTER provider TYPE TEXT COLLATE "C";
ALTER TABLE webhook_payments
    ALTER provider TYPE TEXT COLLATE "C", ALTER source TYPE TEXT COLLATE "C", ALTER resource TYPE TEXT COLLATE "C";

CREATE INDEX webhook_inbox_open ON webhook_inbox (state, provider, source, (COALESCE(due_at, 0)), id)
    WHERE finished_at IS NULL;
CREATE INDEX webhook_inbox_resource ON webhook_inbox (resource, source, provider) WHERE resource IS NOT NULL;
CREATE INDEX webhook_inbox_reference ON webhook_inbox (reference text_pattern_ops) WHERE reference IS NOT NULL;

-- The queue's scans step over dead index entries, which must not pile up with the table's size.
ALTER TABLE webhook_inbox SET (
    autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 10000,
    autovacuum_vacuum_insert_scale_factor = 0.02, autovacuum_vacuum_insert_threshold = 10000);

-- A source gets a further row whenever its others are locked, so that no writer waits for another.
CREATE INDEX webhook_inbox_totals_source ON webhook_inbox_totals (source, provider);
CREATE FUNCTION webhook_inbox_count() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    WITH counted AS (
        SELECT provider, source,
            count(*) * CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END AS events,
            max(received_at) FILTER (WHERE origin = 'webhook') AS accepted_at
        FROM changed GROUP BY 1, 2
    ), placed AS MATERIALIZED (
        SELECT c.*, (SELECT ctid FROM webhook_inbox_totals AS t WHERE t.source = c.source AND t.provider = c.provider
            LIMIT 1 FOR UPDATE SKIP LOCKED) AS place
        FROM counted AS c
    ), added AS (
        UPDATE webhook_inbox_totals AS t
        SET events = t.events + p.events, last_accepted_at = greatest(t.last_accepted_at, p.accepted_at)
        FROM placed AS p WHERE t.ctid = p.place RETURNING p.place
    )
    INSERT INTO webhook_inbox_totals SELECT provider, source, events, accepted_at FROM placed
    WHERE place IS NULL OR place NOT IN (SELECT place FROM added);
    RETURN NULL;
END $$;
CREATE TRIGGER webhook_inbox_count_insert AFTER INSERT ON webhook_inbox
    REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION webhook_inbox_count();
CREATE TRIGGER webhook_inbox_count_delete AFTER DELETE ON webhook_inbox
    REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION webhook_inbox_count();

-- Stores a batch of deliveries in one round trip, and gives the keys of the new ones. A key is looked
-- for first, since a conflict would wait for whoever is updating that event.
CREATE FUNCTION webhook_inbox_receive(text[], text[], text[], text[], text[], text[], text[], bigint[], bigint[],
    text[], text[], text[], bytea[])
RETURNS TABLE (event_key text, source text, provider text) LANGUAGE plpgsql
SET lock_timeout = '50ms' SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    RETURN QUERY
    INSERT INTO webhook_inbox (provider, source, event_key, origin, event_type, resource, reference, signed_at, secret_id,
        state, reason, last_error, body, received_at)
    SELECT *, (date_part('epoch', statement_timestamp()) * 1000)::bigint
    FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13) AS arrival (provider, source, event_key)
    WHERE (SELECT 1 FROM webhook_inbox AS e
        WHERE e.event_key = arrival.event_key AND e.source = arrival.source AND e.provider = arrival.provider) IS NULL
    ON CONFLICT (event_key, source, provider) DO NOTHING RETURNING event_key, source, provider;
END $$;

-- Marks an event done in its handler's transaction. It raises where the lease is lost, or a watch
-- has come that the handler did not know of, so that the COMMIT can be sent with it.
CREATE PROCEDURE webhook_inbox_finish(bigint, bigint, text, bigint, text, text, boolean)
 LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    done record;
BEGIN
    UPDATE webhook_inbox
    SET state = 'done', finished_at = (date_part('epoch', statement_timestamp()) * 1000)::bigint, lease_ends_at = NULL,
        attempts = attempts + 1, stage = COALESCE($3, stage), stage_rank = COALESCE($4, stage_rank), change = COALESCE($5, change),
        reason = $6
    WHERE id = $1 AND lease_token = $2 AND state = 'running'
    RETURNING resource, source, provider INTO done;
    IF NOT FOUND THEN
        RAISE 'the lease ran out' USING ERRCODE = 'WH001';
    END IF;
    IF $7 THEN
        PERFORM FROM webhook_payments AS p
        WHERE p.resource = done.resource AND p.source = done.source AND p.provider = done.provider AND p.watched_at IS NOT NULL;
        IF FOUND THEN
            RAISE 'the payment has just been watched' USING ERRCODE = 'WH001';
        END IF;
    END IF;
END $$;

-- Ties the routines to this schema, and gives them and the new tables to the roles that could use the inbox.
DO $$
DECLARE
    home regnamespace := (SELECT relnamespace FROM pg_class WHERE oid = 'webhook_inbox'::regclass);
    grantee regrole;
BEGIN
    EXECUTE format('ALTER FUNCTION webhook_inbox_count SET search_path = %s', home);
    EXECUTE format('ALTER FUNCTION webhook_inbox_receive SET search_path = %s', home);
    EXECUTE format('ALTER PROCEDURE webhook_inbox_finish SET search_path = %s', home);
    FOR grantee IN
        SELECT acl.grantee FROM pg_class, aclexplode(COALESCE(relacl, acldefault('r', relowner))) AS acl
        WHERE oid = 'webhook_inbox'::regclass AND acl.privilege_type = 'INSERT' AND acl.grantee <> 0
    LOOP
        EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON webhook_inbox_totals, webhook_payments, webhook_notes, '
            'webhook_layouts, webhook_installation, webhook_sources, webhook_leaks, webhook_refusals, webhook_audit TO %s', grantee);
        EXECUTE format('GRANT EXECUTE ON ROUTINE webhook_inbox_receive, webhook_inbox_finish TO %s', grantee);
    END LOOP;
END $$;
