.PHONY: test-valkey

test-valkey: cmake ## Run three replicas on a real Valkey or Redis
	@scripts/get-valkey.sh "$(TOOLS)"
	$(CARGO) test --locked --workspace --test proxy -- --ignored team::valkey::
