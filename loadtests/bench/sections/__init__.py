"""A module for each part of the report.

`run(bench)` measures and prints it. `PACKAGES` names the programs that it needs, each with its
Debian package.
"""
