"""The embedded Pod: one SQLite file, which is all that services read and write.

- `store.py` is the LocalStore. Each record is a row of JSON, with a few columns to list it by, and
  each Message is also in a full-text index.
- `outbox.py` is the queue of changes for a Solid Pod. It is in the same file, so that a record and
  its place in the queue commit together. `services/sync` empties it.
- `database.py` holds the schema and the one connection that the two share.
- `backups.py` keeps copies of the records, when the store asks it to. `restore.py` examines the
  file for `linx doctor`, and rebuilds a damaged one.

Statements run on the event loop's thread, as each is short. Only a lock could take long, and
`Database` waits for one asynchronously: for another task's transaction, or for another process.
A write is `async with db.transaction()` around calls of `db.run`, and a read is `await db.read`.
"""
