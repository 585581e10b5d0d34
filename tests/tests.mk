# The checks that `make test` leaves out, since they need other programs or take minutes. See docs/testing.md.

SDK_PYTHON := target/sdk/bin/python
OPT_IN_TEST := TOLMACH_TEST_PYTHON=$(SDK_PYTHON) $(CARGO) test --locked --workspace --test proxy -- --ignored

SOAK ?= mixed=1000000 streams=8000 sigterm=1000 memory=200
# The binary under load. Naming one skips the release build.
LOADED := $(or $(TOLMACH),target/release/tolmach)
RUN_DRIVER := $(CARGO) run --locked --profile driver --package

.PHONY: test-sdk test-pools test-stand-ins test-prometheus test-recordings coverage soak bench

test-sdk: cmake target/sdk/installed ## Have the vendors' SDKs read every pair and the fault matrix
	$(OPT_IN_TEST) sdk

# It builds the binary as `make test` does, since a plain build has other features and would compile Pingora again.
test-stand-ins: cmake target/stand-ins/installed ## Send a tool loop from each protocol to each Python stand-in
	$(if $(TOLMACH),,$(CARGO) test --locked --workspace --test proxy --no-run)
	target/stand-ins/bin/python tests/agents/run_stand_ins.py $(ONLY)

test-pools: cmake ## Send 3,000 conversations of 10 turns to a pool, through two proxies
	$(OPT_IN_TEST) --nocapture team::pools::

test-prometheus: cmake ## Have a real Prometheus scrape the proxy
	$(OPT_IN_TEST) prometheus::

test-recordings: cmake target/sdk/installed ## Replay recorded token counts, embeddings and web searches from RECORDINGS=folder
	TOLMACH_TEST_RECORDINGS="$(or $(RECORDINGS),$(error name the folder: RECORDINGS=...))" $(OPT_IN_TEST) --nocapture recordings::

coverage: ## Measure the line coverage of tolmach-filters
	scripts/coverage.sh

soak: $(if $(TOLMACH),,release) ## Run a million mixed requests, 8,000 streams and oversize input (Linux)
	ulimit -n "$$(ulimit -Hn)" && $(RUN_DRIVER) tolmach-soak -- $(LOADED) $(SOAK)

bench: $(if $(TOLMACH),,release) ## Measure every pair and workload through the binary (Linux)
	ulimit -n "$$(ulimit -Hn)" && $(RUN_DRIVER) tolmach-bench -- $(LOADED) $(BENCH)

target/sdk/installed: tests/sdk/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

# The versions that `make agents` uses, without its frameworks.
target/stand-ins/installed: tests/agents/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint $< anthropic botocore google-genai jsonschema openai
	touch $@
