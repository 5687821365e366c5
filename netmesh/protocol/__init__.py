"""The transport's state machines. Nothing here does I/O; time is an argument."""
