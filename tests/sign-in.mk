.PHONY: test-oidc test-crowd

test-oidc: cmake target/oidc/installed ## Sign in with tokens from a real OIDC server
	PATH="$(CURDIR)/target/oidc/bin:$$PATH" $(CARGO) test --locked --workspace --test proxy -- --ignored tokens::oidc::

test-crowd: $(if $(TOLMACH),,release) ## Sign in 100,000 people, and check the memory and the ledger (Linux)
	TOLMACH_TEST_BINARY="$(abspath $(or $(TOLMACH),target/release/tolmach))" \
		$(CARGO) test --locked --workspace --test proxy -- --ignored --nocapture tokens::crowd::

# The last version for Python 3.11, which fails on a later Authlib.
target/oidc/installed:
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet oidc-provider-mock==0.3.4 'authlib==1.6.*'
	touch $@
