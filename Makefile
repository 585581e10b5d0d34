# `make help` lists the targets. Tools that the machine lacks are installed under target/tools, without root.

CARGO ?= cargo
TOOLS := $(CURDIR)/target/tools
export PATH := $(PATH):$(TOOLS)/bin

.DEFAULT_GOAL := build
.PHONY: build release run test lint help cmake

build: cmake ## Build target/debug/tolmach
	$(CARGO) build --locked

release: cmake ## Build target/release/tolmach, the optimised binary
	$(CARGO) build --locked --release

run: build ## Serve on 127.0.0.1:8080; takes ARGS="--config FILE"
	$(CARGO) run --locked --quiet -- serve $(ARGS)

test: cmake ## Run the tests
	$(CARGO) test --locked --workspace

lint: cmake ## Check formatting, lints, types, and the licences and sources of dependencies
	scripts/lint.sh "$(TOOLS)"

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-19s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# Pingora's zlib-ng is built with cmake.
cmake:
	@scripts/get-cmake.sh "$(TOOLS)"

include $(wildcard benches/*.mk deploy/*.mk fuzz/*.mk tests/*.mk benches/*/*.mk tests/*/*.mk)
