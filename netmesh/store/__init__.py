"""Files that users keep: identities, pins and revocations."""
