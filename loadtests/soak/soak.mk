.PHONY: soak

# SOAK="--duration 2h --seed 7" passes flags; SOAK=--quick is CI's run. See docs/soak.md.
soak: $(READY)
	@$(MAKE) --no-print-directory harness-image IMAGES="node relay loadtest"
	@bash tests/compose/tools.sh $(BIN)/python -m loadtests.soak $(SOAK)
