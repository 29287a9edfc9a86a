export K8S_VERSION ?= 1.34
export PG_VERSION ?= 18
PYTHON ?= python3
CHAOS_SECONDS ?= 600
FUZZ_SECONDS ?= 60

# docs/releasing.md describes these.
REGISTRY ?= localhost/poolwarden
BUILDER ?= docker
PLATFORM ?= linux/$(subst aarch64,arm64,$(subst x86_64,amd64,$(shell uname -m)))
DIST ?= dist
RELEASE_SETTINGS = REGISTRY BUILDER BUILD_FLAGS PLATFORM DIST TAG COSIGN_FLAGS HELM_PUSH_FLAGS
release = $(foreach name,$(RELEASE_SETTINGS),$(name)='$($(name))') release/$(1)

BIN := .venv/bin
VENV := .venv/installed
NODE_MODULES := tests/e2e/node/node_modules/.package-lock.json
RUN := tests/lab/run
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate

.PHONY: help demo test test-unit test-engine test-e2e test-long lint generate lock lab-check lab-node lab-up lab-dist lab-down bench chaos fuzz images dist publish

help: ## List these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 12

demo: lab-up ## From nothing to a query through a pooler
	@$(RUN) tests/lab/demo

# The tests that need no image run while the images are built.
test: lab-check lint ## Lint and all but the long tests. Stops the lab afterwards, unless it was already running
	@$(RUN) true 2>/dev/null || trap 'tests/lab/down' EXIT; \
	  $(MAKE) --no-print-directory --jobs 2 --output-sync=line lab-dist test-unit test-e2e

test-unit: $(VENV) ## The tests that need no root and no cluster
	$(BIN)/pytest tests/unit

test-engine: lab-node ## The tests of the engine alone, which need the lab but no image
	nice $(RUN) pytest tests/e2e/engine -n 2 --dist loadfile

test-e2e: lab-dist test-engine ## The tests on the lab
	$(RUN) pytest tests/e2e --ignore tests/e2e/engine -m "not (alone or crowd or long)" -n 3 --dist loadfile
	$(RUN) pytest tests/e2e -m "crowd and not long" -n 2 --dist loadfile
	$(RUN) pytest tests/e2e -m "alone and not long"

test-long: lab-up ## Larger and mixed forms of some tests, for which `make test` has no time
	$(RUN) pytest tests/e2e -m long

lint: $(VENV) ## Style, types, import layers, scripts, workflows and the chart
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	tests/lab/lint

generate: $(VENV) ## Rewrite the CRD and the API reference from the models
	$(BIN)/python -m poolwarden.api.generate

lock: $(VENV) ## Rewrite requirements/ from pyproject.toml
	$(LOCK) pyproject.toml --group dev -o requirements/dev.txt
	$(LOCK) pyproject.toml --group operator -c requirements/dev.txt -o requirements/operator.txt
	$(LOCK) --group pooler -c requirements/dev.txt -o requirements/pooler.txt
	$(LOCK) --group compiler -c requirements/dev.txt -o requirements/compiler.txt

lab-check:
	@tests/lab/check

lab-node: lab-check $(VENV)
	@tests/lab/up
	@$(MAKE) --silent $(NODE_MODULES)

lab-up: lab-node ## Start the lab, or bring it up to date with this checkout
	@tests/lab/deploy

lab-dist: lab-up ## Give the lab the output of `make dist` and the last release, for the tests of installs and upgrades
	@tests/lab/dist
	@tests/lab/extras release

lab-down: ## Stop the lab and delete its data
	@tests/lab/down

bench: lab-up ## Measure. BENCH=NAME runs one benchmark
	@tests/lab/extras baseline
	$(RUN) python -m benchmarks $(BENCH)

chaos: lab-up ## Break things under load, for CHAOS_SECONDS
	CHAOS_SECONDS=$(CHAOS_SECONDS) $(RUN) pytest tests/e2e/test_chaos.py

fuzz: $(VENV) ## Run atheris on each of our parsers, for FUZZ_SECONDS
	$(BIN)/python -m tests.fuzz $(FUZZ_SECONDS)

images: ## Build both images with BUILDER, for PLATFORM, named for REGISTRY
	@$(call release,images)

dist: $(VENV) ## Write a release to DIST: chart, manifest, wheel, and images with their bills of materials
	@$(call release,dist)

publish: ## Push the images and the chart in DIST to REGISTRY, and sign the release
	@$(call release,publish)

$(VENV): pyproject.toml requirements/dev.txt
	@$(PYTHON) -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	  || { echo "install Python 3.11 or later with its venv module (Debian: python3-venv)" >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $$(grep -o '^uv==[0-9.]*' requirements/dev.txt)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --require-hashes -r requirements/dev.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --no-build-isolation --editable .
	@touch $@

# Not in a fixture, because the lab reaches no registry.
$(NODE_MODULES): tests/e2e/node/package-lock.json
	npm ci --prefix tests/e2e/node --silent --no-audit --no-fund
