-- An outbox as format 1 stores it. Never edit this: a new format gets a file of its own, and a migration from this one.
PRAGMA auto_vacuum = FULL;
CREATE TABLE routes (id INTEGER PRIMARY KEY, description BLOB NOT NULL UNIQUE);
CREATE TABLE writers (id INTEGER PRIMARY KEY AUTOINCREMENT);
CREATE TABLE usage (bytes INTEGER NOT NULL);
INSERT INTO usage VALUES (0);
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    route INTEGER NOT NULL,
    namespace TEXT NOT NULL,
    key TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'ready',
    author INTEGER NOT NULL,
    holder INTEGER,
    attempts INTEGER NOT NULL DEFAULT 0,
    overtaken INTEGER NOT NULL DEFAULT 0,
    problem TEXT,
    rule TEXT NOT NULL,
    write_id TEXT NOT NULL,
    millis INTEGER NOT NULL,
    attributes BLOB NOT NULL,
    records INTEGER NOT NULL,
    size INTEGER NOT NULL,
    file TEXT,
    content BLOB
);
CREATE INDEX by_holder ON entries (holder, route, state, id);
CREATE INDEX waiting_names ON entries (key, namespace, id) WHERE state != 'refused';
CREATE INDEX refused_names ON entries (key, namespace, id) WHERE state = 'refused' AND NOT overtaken;
CREATE TRIGGER added AFTER INSERT ON entries BEGIN
    UPDATE usage SET bytes = bytes + new.size + 512;
    UPDATE entries SET state = 'behind' WHERE id = new.id AND EXISTS (
        SELECT 1 FROM entries WHERE key = new.key AND namespace = new.namespace AND state != 'refused' AND id < new.id);
END;
CREATE TRIGGER removed AFTER DELETE ON entries BEGIN
    UPDATE usage SET bytes = bytes - old.size - 512;
    UPDATE entries SET state = 'ready' WHERE state = 'behind' AND id = (
        SELECT min(id) FROM entries WHERE key = old.key AND namespace = old.namespace AND state != 'refused');
END;
CREATE TRIGGER refused AFTER UPDATE OF state ON entries WHEN new.state = 'refused' BEGIN
    UPDATE entries SET state = 'ready' WHERE state = 'behind' AND id = (
        SELECT min(id) FROM entries WHERE key = old.key AND namespace = old.namespace AND state != 'refused');
 END;
PRAGMA user_version = 1;

INSERT INTO routes VALUES
    (1, CAST('{"bucket":"lake","endpoint":"ENDPOINT"}' AS BLOB)),
    (2, CAST('{"bucket":"lake","credentials":{"access_token":{"variable":"LAKE_TOKEN"}},"endpoint":"ENDPOINT"}' AS BLOB));
INSERT INTO writers VALUES (1);
INSERT INTO entries (
    route, namespace, key, state, author, holder, attempts, problem, rule, write_id, millis, attributes, records, size,
    file, content
) VALUES
    (1, 'ENDPOINT/lake', 'batch', 'sending', 1, 1, 1, NULL, 'unique', 'id-1', 1800000000000,
        CAST('{"contentType":"application/x-ndjson"}' AS BLOB), 2, 4, 'content-1-00', NULL),
    (1, 'ENDPOINT/lake', 'k', 'refused', 1, NULL, 1, 'GCS answered 403.', 'version', 'id-2', 1800000000000,
        CAST('{"cacheControl":"no-store","metadata":{"team":"x"}}' AS BLOB), 1, 3, NULL, CAST('old' AS BLOB)),
    (1, 'ENDPOINT/lake', 'k', 'ready', 1, 1, 0, NULL, 'timestamp', 'id-3', 1800000000001,
        CAST('{}' AS BLOB), 1, 3, NULL, CAST('new' AS BLOB)),
    (2, 'ENDPOINT/lake', 'token', 'ready', 1, NULL, 0, NULL, 'error', 'id-4', 1800000000002,
        CAST('{}' AS BLOB), 1, 4, NULL, CAST('mine' AS BLOB));
