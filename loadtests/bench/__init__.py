"""Side-by-side benchmarks. Run them with `make bench`."""
