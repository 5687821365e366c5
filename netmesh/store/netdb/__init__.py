"""NetDB: tasks and memories in a local SQLite store. See docs/netdb.md."""
