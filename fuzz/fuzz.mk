FUZZ ?= requests sse event-stream side tasks chains
FUZZ_SECONDS ?= 600

.PHONY: fuzz

fuzz: ## Fuzz the translator; takes FUZZ="requests sse" and FUZZ_SECONDS=600 for each
	fuzz/run.sh $(FUZZ_SECONDS) $(FUZZ)
