"""Calls, streams, deadlines and the admission gate."""
