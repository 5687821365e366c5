.PHONY: stress fuzz

# docs/testing.md says what these check, and how to repeat one seed.
stress: $(READY)
	$(BIN)/python -m tests.stress schedules
	$(BIN)/python -m tests.stress days

FUZZER := .venv-fuzz

$(FUZZER)/.ready: pyproject.toml constraints.txt | $(READY)
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(FUZZER)
	$(BIN)/uv pip install --quiet --system-certs --python $(FUZZER)/bin/python \
		--constraint constraints.txt --editable . atheris==3.1.0 hypothesis psutil pytest
	touch $@

# FUZZ="frames tokens --seconds 600" picks targets and the time for each.
fuzz: $(FUZZER)/.ready
	$(FUZZER)/bin/python -m tests.stress.fuzz $(FUZZ)
