-- This runs as one transaction, and nodes that start together take turns.
SELECT pg_advisory_xact_lock(hashtext('terret_format'));

CREATE TABLE terret_format AS SELECT 1 AS version;

-- A session that was deleted while forks still need its events stays here, without its id.
CREATE TABLE terret_sessions (
    key int8 GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text COLLATE "C" UNIQUE,
    cwd bytea,
    title bytea, -- UTF-8, as `text` cannot hold a NUL
    created int8 NOT NULL,
    updated int8 NOT NULL,
    parent text COLLATE "C",
    owner text COLLATE "C",
    fork_of text,
    fork_key int8,
    fork_at int8 NOT NULL,
    head int8 NOT NULL,
    driver int8, -- the advisory lock of the node that claimed it
    token int8, -- that claim
    stamp int8 NOT NULL -- the newest write, so that one whose answer was lost can be recognised
) WITH (fillfactor = 70);
CREATE INDEX ON terret_sessions (updated, id) WHERE parent IS NULL;
CREATE INDEX ON terret_sessions (cwd, updated, id) WHERE parent IS NULL;
CREATE INDEX ON terret_sessions (owner, updated, id) WHERE parent IS NULL AND owner IS NOT NULL;
CREATE INDEX ON terret_sessions (parent) WHERE parent IS NOT NULL;
CREATE INDEX ON terret_sessions (fork_key) WHERE fork_key IS NOT NULL;

CREATE TABLE terret_events (
    session int8,
    seq int8,
    at int8 NOT NULL,
    cuts bytea,
    body bytea NOT NULL,
    PRIMARY KEY (session, seq)
) WITH (fillfactor = 85);

CREATE FUNCTION terret_is_alive(node int8) RETURNS bool LANGUAGE sql
    AS 'SELECT node IS NOT NULL AND NOT pg_try_advisory_xact_lock_shared(node)';

-- Deletes a session with its subagents' sessions, unless one is claimed. What forks need of them stays.
CREATE FUNCTION terret_delete(top text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
    doomed int8[];
    member int8;
    log terret_sessions;
    needed int8;
BEGIN
    doomed := ARRAY(
        WITH RECURSIVE family AS (
            SELECT key, id FROM terret_sessions WHERE id = top
            UNION SELECT child.key, child.id FROM terret_sessions child JOIN family ON child.parent = family.id
        )
        SELECT key FROM family
    );
    PERFORM FROM terret_sessions WHERE key = ANY (doomed) FOR UPDATE;
    IF EXISTS (SELECT FROM terret_sessions WHERE key = ANY (doomed) AND terret_is_alive(driver)) THEN
        RETURN false;
    END IF;
    UPDATE terret_sessions SET (id, cwd, title, parent, token) = (NULL, NULL, NULL, NULL, NULL) WHERE key = ANY (doomed);
    FOREACH member IN ARRAY doomed LOOP
        LOOP
            SELECT * INTO log FROM terret_sessions WHERE key = member FOR UPDATE;
            EXIT WHEN NOT FOUND OR log.id IS NOT NULL;
            SELECT max(fork_at) INTO needed FROM terret_sessions WHERE fork_key = member;
            DELETE FROM terret_events WHERE session = member AND seq > coalesce(needed, 0);
            DELETE FROM terret_sessions WHERE key = member AND needed IS NULL;
            member := log.fork_key;
        END LOOP;
    END LOOP;
    RETURN true;
END $$;
