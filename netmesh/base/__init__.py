"""Errors, ids, limits and file handling that every other package shares."""
