"""Snapshots of tools' contracts, the bindings made from them, and their differences."""
