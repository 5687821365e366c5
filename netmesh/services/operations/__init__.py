"""Live operations: commits, the supervisor and the audit log. See docs/operations.md."""
