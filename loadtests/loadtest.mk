.PHONY: loadtest loadtest-ceiling

# LOADTEST="RpcUser --sizes 64 --min-rps 20000" picks users and passes flags to locust.
loadtest: $(READY)
	$(BIN)/python -m loadtests $(LOADTEST)

loadtest-ceiling: $(READY)
	$(BIN)/python -m loadtests.ceiling

include loadtests/soak/soak.mk
