"""Channels: one node carries each, from its publishers to its subscribers."""
