-- The tables of a PostgresStore, and the function that answers each request of remote.py.
-- Every key is a hash that covers the audience.

CREATE TABLE trustlayer_store.stamp (version integer NOT NULL);
INSERT INTO trustlayer_store.stamp VALUES (1);

-- Whoever writes for an audience locks its row first.
CREATE TABLE trustlayer_store.books (
    audience text PRIMARY KEY,
    book integer GENERATED ALWAYS AS IDENTITY,
    epoch text NOT NULL,
    run text NOT NULL,
    writes bigint NOT NULL DEFAULT 0,
    lost boolean NOT NULL DEFAULT false,
    horizon bigint NOT NULL DEFAULT -1,  -- the greatest exp that was deleted
    facts bigint NOT NULL DEFAULT 0,
    used bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 20);

-- The count of writes at the end of each earlier run of the server.
CREATE TABLE trustlayer_store.runs (
    book integer, run text, writes bigint NOT NULL, PRIMARY KEY (book, run)
);

-- Entries, and counters, which have no nonce.
CREATE TABLE trustlayer_store.items (
    key bytea PRIMARY KEY,
    book integer NOT NULL,
    expires bigint NOT NULL,
    payer text NOT NULL,
    weight integer NOT NULL DEFAULT 1,
    spent bigint,
    nonce bytea UNIQUE,
    intent bytea,
    digest bytea,
    accepted_at bigint,
    receipt bytea
);
CREATE INDEX ON trustlayer_store.items (book, expires);

CREATE TABLE trustlayer_store.facts (
    book integer, position bigint, key text NOT NULL UNIQUE, subject text NOT NULL,
    fact text NOT NULL, PRIMARY KEY (book, position)
);
CREATE INDEX ON trustlayer_store.facts (subject, position);

CREATE TABLE trustlayer_store.payers (payer text PRIMARY KEY, used bigint NOT NULL)
WITH (fillfactor = 50);

-- `tally` holds, by payer, the changes to `payers` that are written when the request ends.
CREATE FUNCTION trustlayer_store.tallied(tally jsonb, payer text, entries bigint) RETURNS jsonb
LANGUAGE sql STABLE AS
$$ SELECT tally || jsonb_build_object(payer, coalesce((tally ->> payer)::bigint, 0) + entries) $$;

CREATE FUNCTION trustlayer_store.used_by(who text, tally jsonb) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((SELECT used FROM payers WHERE payer = who), 0)
        + coalesce((tally ->> who)::bigint, 0);
END $$;

-- Returns the new count of the audience's facts.
CREATE FUNCTION trustlayer_store.learn(b trustlayer_store.books, learns jsonb) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    f jsonb;
BEGIN
    FOR f IN SELECT jsonb_array_elements(learns) LOOP
        INSERT INTO facts VALUES (b.book, b.facts + 1, f ->> 'key', f ->> 'subject', f ->> 'text')
        ON CONFLICT (key) DO NOTHING;
        b.facts := b.facts + FOUND::integer;
    END LOOP;
    RETURN b.facts;
END $$;

-- Why a claim fails, or "ok" and the room that it needs.
CREATE FUNCTION trustlayer_store.judge(b trustlayer_store.books, c jsonb, tally jsonb, r jsonb)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    seen bigint := c ->> 'facts_seen';
    learns integer := jsonb_array_length(c -> 'learns');
    needed integer := 1;
    by_nonce record;
    by_id record;
    charge jsonb;
    so_far bigint;
BEGIN
    IF seen > b.facts THEN
        RETURN 'forgotten';
    ELSIF seen < b.facts THEN
        PERFORM FROM facts WHERE position > seen
        AND subject = ANY (ARRAY(SELECT jsonb_array_elements_text(c -> 'subjects'))) LIMIT 1;
        IF FOUND THEN RETURN 'stale'; END IF;
    END IF;
    IF (c ->> 'first_expiry')::bigint <= b.horizon THEN RETURN 'expired'; END IF;

    SELECT key, digest INTO by_nonce FROM items WHERE nonce = decode(c ->> 'nonce', 'hex');
    SELECT key, digest, intent INTO by_id FROM items WHERE key = decode(c ->> 'id', 'hex');
    IF by_nonce.key IS NOT NULL OR by_id.key IS NOT NULL THEN
        -- Or the refused retry would be accepted once the first was forgotten.
        IF (r -> 'write')::boolean THEN
            UPDATE items SET expires = (c ->> 'expires')::bigint
            WHERE key IN (by_nonce.key, by_id.key) AND expires + 0 < (c ->> 'expires')::bigint;
        END IF;
        RETURN CASE
            WHEN by_nonce.key IS NOT NULL THEN 'replayed ' || encode(by_nonce.digest, 'hex')
            WHEN by_id.intent = decode(c ->> 'intent', 'hex')
                THEN 'duplicate ' || encode(by_id.digest, 'hex')
            ELSE 'id-conflict' END;
    END IF;

    FOR i IN 0 .. jsonb_array_length(c -> 'charges') - 1 LOOP
        charge := c -> 'charges' -> i;
        SELECT spent INTO so_far FROM items WHERE key = decode(charge ->> 'key', 'hex');
        IF coalesce(so_far, 0) > (charge ->> 'most')::bigint THEN
            RETURN format('budget-exhausted %s %s', i, coalesce(so_far, 0));
        END IF;
        needed := needed + (so_far IS NULL)::integer;
    END LOOP;

    IF used_by(c ->> 'payer', tally) + needed > (r -> 'share')::numeric THEN RETURN 'share'; END IF;
    IF b.used + needed > (r -> 'capacity')::numeric THEN RETURN 'full'; END IF;
    IF learns > 0 THEN
        IF used_by(c ->> 'fact_payer', tally) + learns > (r -> 'share')::numeric THEN
            RETURN 'share';
        END IF;
        IF b.used + needed + learns > (r -> 'capacity')::numeric THEN RETURN 'full'; END IF;
    END IF;
    RETURN 'ok ' || needed;
END $$;

-- A plan that is made while the tables are small is kept, so it must not be a scan.
CREATE FUNCTION trustlayer_store.answer(r jsonb, durable boolean, patience text) RETURNS jsonb
LANGUAGE plpgsql
SET search_path = pg_catalog, trustlayer_store, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    op text := r ->> 'op';
    writing boolean := r -> 'write';
    -- A restart, a promotion and a restore each change this.
    this_run text := extract(epoch FROM pg_postmaster_start_time()) || '/'
        || pg_relation_filenode('books');
    b books;
    c jsonb;
    gone record;
    purged_to bigint;
    verdict text;
    verdicts text[] := '{}';
    tally jsonb := '{}';
    result jsonb;
BEGIN
    PERFORM set_config('lock_timeout', patience, true);
    IF (SELECT version FROM stamp) IS DISTINCT FROM (r -> 'version')::integer THEN
        RETURN '{"fault": "version"}';
    END IF;
    IF writing THEN
        -- Or a crash would forget an acceptance that was already acted on.
        IF durable AND current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
            PERFORM set_config('synchronous_commit', 'on', true);
        ELSIF NOT durable THEN
            PERFORM set_config('synchronous_commit', 'off', true);
        END IF;
        SELECT * INTO b FROM books WHERE audience = r ->> 'audience' FOR UPDATE;
        IF NOT FOUND AND r ? 'new_epoch' THEN
            INSERT INTO books (audience, epoch, run)
            VALUES (r ->> 'audience', r ->> 'new_epoch', this_run) ON CONFLICT DO NOTHING;
            SELECT * INTO STRICT b FROM books WHERE audience = r ->> 'audience' FOR UPDATE;
        END IF;
    ELSE
        SELECT * INTO b FROM books WHERE audience = r ->> 'audience';
    END IF;

    IF op = 'begin' THEN
        UPDATE books SET lost = false, epoch = r ->> 'new_epoch'
        WHERE audience = b.audience AND lost;
        RETURN jsonb_build_object('result', FOUND OR b.epoch = r ->> 'new_epoch');
    ELSIF b.lost THEN
        RETURN '{"fault": "lost"}';
    ELSIF r ? 'epoch' THEN
        IF b.epoch IS DISTINCT FROM r ->> 'epoch' THEN RETURN '{"fault": "replaced"}'; END IF;
        -- Counted for each run, so that what others wrote since a rollback cannot hide it.
        IF r ->> 'run' <> b.run OR (r -> 'writes')::bigint > b.writes THEN
            PERFORM FROM runs WHERE book = b.book AND run = r ->> 'run' AND run <> b.run
            AND writes >= (r -> 'writes')::bigint;
            IF NOT FOUND THEN
                UPDATE books SET lost = true WHERE audience = b.audience;
                RETURN '{"fault": "lost"}';
            END IF;
        END IF;
    END IF;
    IF b.book IS NULL THEN
        b.horizon := -1; b.facts := 0; b.used := 0;
    END IF;

    CASE op
    WHEN 'admit' THEN
        FOR c IN SELECT jsonb_array_elements(r -> 'claims') LOOP
            IF writing AND purged_to IS DISTINCT FROM (c ->> 'purge_to')::bigint THEN
                purged_to := c ->> 'purge_to';
                -- Oldest first, so nothing is left under the horizon, where the dead rows lie.
                FOR gone IN
                    SELECT key, expires, payer, weight FROM items
                    WHERE book = b.book AND expires BETWEEN b.horizon AND purged_to
                    ORDER BY expires LIMIT (r -> 'purge')::integer
                LOOP
                    DELETE FROM items WHERE key = gone.key;
                    b.horizon := gone.expires;
                    b.used := b.used - gone.weight;
                    tally := tallied(tally, gone.payer, -gone.weight);
                END LOOP;
            END IF;
            verdict := judge(b, c, tally, r);
            verdicts := verdicts || verdict;
            CONTINUE WHEN NOT writing OR verdict NOT LIKE 'ok %';
            INSERT INTO items (key, book, expires, payer, nonce, intent, digest, accepted_at)
            VALUES (
                decode(c ->> 'id', 'hex'), b.book, (c ->> 'expires')::bigint, c ->> 'payer',
                decode(c ->> 'nonce', 'hex'), decode(c ->> 'intent', 'hex'),
                decode(c ->> 'digest', 'hex'), (c ->> 'now')::bigint);
            IF c -> 'charges' <> '[]' THEN
                INSERT INTO items (key, book, expires, payer, spent)
                SELECT decode(x.key, 'hex'), b.book, x.expires, c ->> 'payer', x.amount
                FROM jsonb_to_recordset(c -> 'charges') x (key text, expires bigint, amount bigint)
                ON CONFLICT (key) DO UPDATE SET spent = items.spent + excluded.spent;
            END IF;
            b.used := b.used + substr(verdict, 4)::integer + jsonb_array_length(c -> 'learns');
            tally := tallied(tally, c ->> 'payer', substr(verdict, 4)::integer);
            IF c -> 'learns' <> '[]' THEN
                b.facts := learn(b, c -> 'learns');
                tally := tallied(tally, c ->> 'fact_payer', jsonb_array_length(c -> 'learns'));
            END IF;
        END LOOP;
        result := to_jsonb(verdicts);
    WHEN 'learn' THEN
        b.facts := learn(b, r -> 'learns');
    WHEN 'keep' THEN
        UPDATE items
        SET receipt = decode(r ->> 'receipt', 'base64'), weight = weight + (r -> 'weight')::integer
        WHERE key = decode(r ->> 'id', 'hex') AND digest = decode(r ->> 'digest', 'hex')
        AND receipt IS NULL RETURNING payer INTO gone;
        IF FOUND THEN
            b.used := b.used + (r -> 'weight')::integer;
            tally := tallied(tally, gone.payer, (r -> 'weight')::integer);
        END IF;
    WHEN 'facts' THEN
        result := to_jsonb(ARRAY(
            SELECT fact FROM facts WHERE book = b.book
            AND position > (r -> 'after')::bigint AND position <= b.facts ORDER BY position));
    WHEN 'entry' THEN
        SELECT jsonb_build_array(encode(digest, 'hex'), accepted_at, encode(receipt, 'base64'))
        INTO result FROM items WHERE key = decode(r ->> 'id', 'hex');
    WHEN 'spent' THEN
        result := to_jsonb(ARRAY(
            SELECT coalesce((SELECT spent FROM items WHERE key = decode(k, 'hex')), 0)
            FROM jsonb_array_elements_text(r -> 'keys') WITH ORDINALITY t (k, n) ORDER BY n));
    END CASE;

    IF writing THEN
        FOR gone IN SELECT key, value::bigint AS entries FROM jsonb_each_text(tally) LOOP
            INSERT INTO payers VALUES (gone.key, gone.entries)
            ON CONFLICT (payer) DO UPDATE SET used = payers.used + excluded.used;
            IF gone.entries <= 0 THEN DELETE FROM payers WHERE payer = gone.key AND used = 0; END IF;
        END LOOP;
        IF b.run <> this_run THEN
            INSERT INTO runs VALUES (b.book, b.run, b.writes)
            ON CONFLICT (book, run) DO UPDATE SET writes = excluded.writes;
        END IF;
        UPDATE books
        SET run = this_run, writes = writes + 1, horizon = b.horizon, facts = b.facts, used = b.used
        WHERE audience = b.audience RETURNING * INTO b;
    END IF;
    RETURN jsonb_build_object('result', result, 'epoch', b.epoch, 'run', b.run, 'writes', b.writes);
END $$;
