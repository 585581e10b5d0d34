.PHONY: test-traces

test-traces: cmake target/traces/installed ## Have OpenTelemetry's own classes collect a trace under an SDK's span
	TOLMACH_TEST_PYTHON=target/traces/bin/python $(CARGO) test --locked --workspace --test proxy -- --ignored --nocapture traces::

target/traces/installed: tests/traces/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@
