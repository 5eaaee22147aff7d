-- A session that was deleted while forks still need its events stays here, without its id.
CREATE TABLE sessions (
    key INTEGER PRIMARY KEY,
    id TEXT UNIQUE,
    cwd BLOB,
    title TEXT,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    parent TEXT,
    owner TEXT,
    fork_of TEXT,
    fork_key INTEGER,
    fork_at INTEGER NOT NULL
);
CREATE INDEX sessions_by_time ON sessions (updated, id) WHERE parent IS NULL;
CREATE INDEX sessions_by_cwd ON sessions (cwd, updated, id) WHERE parent IS NULL;
CREATE INDEX sessions_by_owner ON sessions (owner, updated, id) WHERE parent IS NULL AND owner IS NOT NULL;
CREATE INDEX sessions_by_parent ON sessions (parent) WHERE parent IS NOT NULL;
CREATE INDEX sessions_by_source ON sessions (fork_key) WHERE fork_key IS NOT NULL;

-- `place` is the session's key << 32 | the position, so a log is one range and an append touches one page.
CREATE TABLE events (place INTEGER PRIMARY KEY, at INTEGER NOT NULL, shared INTEGER, cuts BLOB, body TEXT);
CREATE INDEX events_by_shared ON events (shared) WHERE shared IS NOT NULL;

-- Bodies that many sessions log, such as the system prompt with its tools. The key is a hash of the body.
CREATE TABLE shared (key INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TRIGGER unshare AFTER DELETE ON events WHEN old.shared IS NOT NULL BEGIN
    DELETE FROM shared WHERE key = old.shared AND NOT EXISTS (SELECT 1 FROM events WHERE shared = old.shared);
END;
