# Packages, and the checks of what deploy/ holds. See docs/install.md and docs/deploy.md.

KUBERNETES := $(TOOLS)/kubernetes
DEPLOY_TEST := $(CARGO) test --locked --workspace --test proxy -- --ignored

.PHONY: profile link-order dist schema image test-install test-kubernetes test-monitoring test-browser

profile: cmake ## Rewrite link/tolmach.profdata, the profile that guides release builds (Linux)
	CARGO="$(CARGO)" scripts/record-profile.sh "$(TOOLS)"

link-order: cmake ## Rewrite link/functions.txt, the order of the binary's functions; needs valgrind (Linux)
	$(CARGO) build --locked --profile driver --package tolmach-bench
	$(CARGO) rustc --locked --release --bin tolmach -- -C strip=none
	python3 scripts/link_order.py target/release/tolmach target/driver/tolmach-bench >target/functions.txt
	mv target/functions.txt link/functions.txt

dist: $(if $(TOLMACH),,release) ## Pack a release archive into dist/; TOLMACH=binary skips the build
	scripts/dist.sh $(or $(TOLMACH),target/release/tolmach) dist

schema: build ## Rewrite conf/tolmach.schema.json and docs/settings.md after a change to the config
	$(CARGO) run --locked --quiet -- schema >conf/tolmach.schema.json
	python3 scripts/settings_page.py conf/tolmach.schema.json >docs/settings.md

image: ## Build the container image, named IMAGE
	docker build --file deploy/Dockerfile --tag $(or $(IMAGE),tolmach) .

test-install: cmake ## Install from the packaged crates and from git, and test both binaries
	scripts/check-install.sh "$(CURDIR)/target"

test-kubernetes: cmake $(if $(shell command -v kube-apiserver),,$(KUBERNETES)) ## Have a real kube-apiserver admit the chart and the sidecar
	PATH="$(KUBERNETES)/bin:$$PATH" $(DEPLOY_TEST) kubernetes::

test-monitoring: cmake ## Run every dashboard and alert query on a real Prometheus
	@scripts/get-valkey.sh "$(TOOLS)"
	$(DEPLOY_TEST) monitoring::

test-browser: cmake ## Test the status page and CORS in Chromium; CHROMIUM names the program
	$(DEPLOY_TEST) browser::

$(KUBERNETES):
	micromamba create --quiet --yes --prefix $@ --channel conda-forge etcd kubernetes-client kubernetes-helm kubernetes-server
