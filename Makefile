# Every target sets up what it needs. PYTHON=... picks the interpreter.

PYTHON ?= $(shell sh .ci/find-python)
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: setup test lint format demo harness-image journeys conformance bench bench-containers \
	constraints clean

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python --compile-bytecode \
		--constraint constraints.txt --editable '.[all,harness,loadtest]' --group dev
	touch $@

TSC := .venv-tools/typescript/.ready

$(TSC):
	bash tests/typegen/tools.sh

POSTGRES := .venv-tools/postgresql/.ready

$(POSTGRES):
	bash tests/genesis/authority/tools.sh

# TESTS="tests/rpc -k stream" passes arguments to pytest.
test: $(READY) $(TSC) $(POSTGRES)
	$(BIN)/pytest -n auto -q $(TESTS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

demo: $(READY)
	$(BIN)/python examples/demo.py

# The routers get the node image's base, and their packages from where this machine gets its own.
DEBIAN_MIRROR ?= $(shell apt-get indextargets --no-release-info --format '$$(REPO_URI)' 2>/dev/null \
	| grep -m1 -E '/debian/?$$')

# Both builds mostly wait, so they run side by side.
harness-image: $(READY)
	@base=$$($(BUILD_IMAGES) chosen-base) || exit; \
	$(BIN)/python -m netmesh_harness build --base-image "$$base" --mirror '$(DEBIAN_MIRROR)' & \
	$(BUILD_IMAGES) $(IMAGES); built=$$?; wait $$! && exit $$built

# JOURNEYS="-k capability" passes arguments to pytest, and may leave one of the two runs no test.
JOURNEY_RUN = bash tests/compose/tools.sh $(BIN)/pytest -q $(1) $(JOURNEYS) \
	$(if $(JOURNEYS),|| test $$? = 5)

# Chromium aborts its requests when an interface comes or goes, so nothing runs beside it.
journeys: $(READY) $(TSC) harness-image
	$(call JOURNEY_RUN,-m browser --junitxml build/browser.xml)
	$(call JOURNEY_RUN,-n auto -m '(containers or install) and not browser' --junitxml build/journeys.xml)

ORIGINAL := .venv-original/bin/net-mesh

$(ORIGINAL): | $(READY)
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-original
	$(BIN)/uv pip install --quiet --system-certs --python .venv-original/bin/python \
		net-mesh-cli==0.45.1

# Some commands of the original call the router, so it runs only where there is no route out.
# TOOL_LISTS=DIR also generates bindings for each tools/list result saved there as *.json.
conformance: $(READY) $(ORIGINAL) $(TSC)
	unshare --net $$(test "$$(id -u)" = 0 || echo --map-root-user) sh -c \
		'PATH="$$PATH:/usr/sbin:/sbin" ip link set lo up && \
		exec $(BIN)/pytest -n 4 --dist loadgroup -q -m conformance tests/conformance'

# The peers have an environment of their own: the original's `net-mesh` script clashes with ours.
PEERS := .venv-bench

$(PEERS)/.ready: loadtests/bench/requirements.txt | $(READY)
	@$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(PEERS)
	@$(BIN)/uv pip sync --quiet --system-certs --python $(PEERS)/bin/python --compile-bytecode $<
	@touch $@

# BENCH="rpc mcp" picks sections, BENCH=--quick shortens the run, and BENCH=--help says more.
bench: $(READY) $(PEERS)/.ready
	@unshare --net $$(test "$$(id -u)" = 0 || echo --map-root-user) \
		$(BIN)/python -m loadtests.bench --peers $(PEERS) $(BENCH)

bench-containers: $(READY) harness-image
	@$(BIN)/python -m loadtests.bench.containers $(BENCH)

include docs/docs.mk images/images.mk loadtests/loadtest.mk tests/stress/stress.mk

constraints:
	echo uv | $(BIN)/uv pip compile --quiet --system-certs --universal --python-version 3.11 \
		--no-header --no-annotate --all-extras --group dev --output-file constraints.txt pyproject.toml -

clean:
	rm -rf .venv* build dist .hypothesis .*_cache
