.PHONY: bench-translation

bench-translation: ## Measure the translator alone; ONLY=word picks rows by title
	$(CARGO) run --locked --release --package tolmach-bench-translation -- $(ONLY)
