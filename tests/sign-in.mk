.PHONY: test-oidc

test-oidc: cmake target/oidc/installed ## Sign in with tokens from a real OIDC server
	PATH="$(CURDIR)/target/oidc/bin:$$PATH" $(CARGO) test --locked --workspace --test proxy -- --ignored tokens::oidc::

target/oidc/installed:
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet 'oidc-provider-mock>=0.3.4,<0.5'
	touch $@
