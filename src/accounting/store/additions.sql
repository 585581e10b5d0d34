-- What the embedded store holds beside its ledger. A file that lacks these tables gets them when it is opened.

-- The processes that use the file. `count` tells each whether the file has lost its writes.
CREATE TABLE IF NOT EXISTS runs (
    run TEXT PRIMARY KEY,
    count INTEGER NOT NULL,
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Each process's holds and last minute on a key, in JSON. `id` rises with each change.
CREATE TABLE IF NOT EXISTS presence_1 (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL,
    run TEXT NOT NULL,
    value TEXT NOT NULL,
    expires INTEGER NOT NULL,
    UNIQUE (key, run)
) STRICT;

-- Model output, encrypted, by a hash of its id.
CREATE TABLE IF NOT EXISTS entries (
    name BLOB NOT NULL UNIQUE,
    expires INTEGER NOT NULL,
    value BLOB NOT NULL
) STRICT;

CREATE INDEX IF NOT EXISTS entries_by_expiry ON entries (expires);

-- Earlier releases write ids here in the clear, and need the table to start. Its rows are moved to `entries`.
CREATE TABLE IF NOT EXISTS keepsakes (
    owner TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    expires INTEGER NOT NULL,
    PRIMARY KEY (owner, key)
) STRICT, WITHOUT ROWID;

-- What each team's members have spent together. It is in the ledger too, under their own names.
CREATE TABLE IF NOT EXISTS team_spend (
    day TEXT NOT NULL,
    key TEXT NOT NULL,
    run TEXT NOT NULL,
    nano_usd INTEGER NOT NULL,
    PRIMARY KEY (day, key, run)
) STRICT, WITHOUT ROWID;

-- What reports call each person in the ledger.
CREATE TABLE IF NOT EXISTS people (
    account TEXT PRIMARY KEY,
    label TEXT NOT NULL
) STRICT, WITHOUT ROWID;
