"""A module for each part of the report. `run(bench)` measures and prints it."""
