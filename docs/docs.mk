.PHONY: docs

# Rewrites what is made from the command tree: the reference, and the lists of what the Rust CLI lacks.
docs: $(READY) $(ORIGINAL)
	$(BIN)/python -m netmesh.cli.reference > docs/reference.md
	unshare --net $$(test "$$(id -u)" = 0 || echo --map-root-user) $(BIN)/python -m tests.conformance.tree
