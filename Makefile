PYTHON ?= python3
PYTHONS ?= python3.11 python3.12 python3.13 python3.14 python3.15
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
PY := $(VENV)/bin/python
PYRIGHT := build/pyright@1.1.414
INSTALL := $(PY) -m pip install --quiet --constraint $(CONSTRAINTS)

# The tests start many processes, and with this set, as in many containers, each would compile the library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-manual lint format package test-versions test-digest test-lowest test-model test-replies fuzz bench
.PHONY: test-slow test-chats soak-kills soak-runs soak-patterns soak-batches race-table large-maps large-pages reader-growth
.PHONY: soak-deploys soak-orders soak-searches soak-types soak-flips soak-failover charts screenshot reference bench-service
.PHONY: test-frameworks soak-evaluation

demo: $(VENV)/.core
	$(PY) examples/support_desk.py
	$(PY) examples/committee.py
	$(PY) examples/warehouse.py

test: $(VENV)/.dev
	$(PY) -m pytest -n auto --dist worksteal -m "not manual and not slow"

test-slow: $(VENV)/.dev
	$(PY) -m pytest -n auto --dist worksteal -m slow

test-manual: $(VENV)/.dev
	$(PY) -m pytest -n auto --dist worksteal -m manual tests/test_docs.py

test-frameworks: .venv-hosted/.frameworks
	.venv-hosted/bin/python -m pytest -n auto --dist worksteal tests/frameworks

lint: $(VENV)/.dev build/typing $(PYRIGHT)
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy -p callboard
	MYPYPATH=examples:benchmarks $(PY) -m mypy examples/*.py benchmarks/*.py
	$(PY) -m mypy tests/typing/*.py
	$(PYRIGHT)/node_modules/.bin/pyright --pythonpath $(PY) --project tests/typing

format: $(VENV)/.dev
	$(PY) -m ruff check --fix .
	$(PY) -m ruff format .

# Installs the wheel, the sdist and a git URL outside the checkout. FORMS=wheel does only that one.
package: $(VENV)/.dev
	$(PY) tests/soak/package.py $(FORMS)

# Other Pythons and versions

each_python = for python in $(PYTHONS); do \
	$(MAKE) $(1) PYTHON=$$python VENV=.venv-$$($$python -c 'import sys; print("%d.%d" % sys.version_info[:2])') || exit; done

test-versions:
	$(call each_python,test test-slow test-manual)

test-digest:
	$(call each_python,digest)

.PHONY: digest
digest: $(VENV)/.core
	$(INSTALL) pytest
	$(PY) -m pytest -q tests/runtime/test_determinism.py

test-lowest: build/lowest.txt
	$(MAKE) test test-slow test-manual VENV=.venv-lowest CONSTRAINTS=$<

# Needs a model server: make test-model URL=http://127.0.0.1:8080 [MODEL=name] [RECORD=1]
test-model: $(VENV)/.dev
	$(PY) tests/soak/real_model.py $(URL) $(if $(MODEL),--model $(MODEL)) $(if $(RECORD),--record)

# Needs a file of real replies, whose form the script describes: make test-replies FILE=replies.jsonl
test-replies: $(VENV)/.dev
	$(PY) tests/soak/provider_replies.py $(FILE) --misses

# Needs a file of recorded chats, whose form the script describes: make test-chats FILE=chats.json.gz
test-chats: $(VENV)/.dev
	$(PY) tests/soak/recorded_chats.py $(FILE)

# Long checks

FUZZ ?= 100
fuzz: $(VENV)/.dev
	FUZZ=$(FUZZ) $(PY) -m pytest -n auto -m hypothesis

soak-deploys: $(VENV)/.dev
	$(PY) tests/soak/deploys.py

soak-orders:
	$(call each_python,orders)

.PHONY: orders
orders: $(VENV)/.core
	$(PY) tests/soak/orders.py

soak-searches: $(VENV)/.core
	$(PY) tests/soak/searches.py

soak-types: $(VENV)/.dev
	$(PY) tests/soak/bounds.py
	$(PY) tests/soak/values.py

soak-flips: $(VENV)/.dev
	$(PY) tests/soak/flips.py

# make soak-failover [OPTIONS="--store sqlite --runs 100 --faults 20 --seed 1"]
soak-failover: $(VENV)/.dev
	$(PY) tests/soak/failover.py $(OPTIONS)

soak-kills: $(VENV)/.core
	$(PY) tests/soak/kills.py

soak-runs: $(VENV)/.core
	$(PY) tests/soak/many_runs.py

soak-patterns: $(VENV)/.core
	$(PY) tests/soak/explore_patterns.py

soak-batches: $(VENV)/.dev
	$(PY) tests/soak/batches.py $(PARTS) $(if $(TABLE),--table $(TABLE))

soak-evaluation: $(VENV)/.dev
	$(PY) tests/soak/evaluation.py $(PARTS) $(if $(FILE),--tau $(FILE))

large-maps: $(VENV)/.core
	$(PY) tests/soak/large_maps.py

large-pages: $(VENV)/.dev
	$(PY) tests/soak/large_pages.py

reader-growth: $(VENV)/.core
	$(PY) tests/soak/reader_growth.py

# The manual's figures and pictures

bench: .venv-bench/.peers
	.venv-bench/bin/python benchmarks/run.py $(ONLY)

bench-service: .venv-bench/.peers
	.venv-bench/bin/python benchmarks/service.py $(ONLY)

race-table: $(VENV)/.core
	$(PY) tests/soak/race_table.py

charts: $(VENV)/.core
	$(INSTALL) matplotlib
	$(PY) benchmarks/cost_charts.py

screenshot: $(VENV)/.dev
	$(PY) tests/support/screenshot.py docs/img/viewer.png

reference: $(VENV)/.dev
	$(PY) tests/support/surface.py

# Environments

$(VENV)/.core: pyproject.toml $(CONSTRAINTS)
	test -x $(PY) || $(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(INSTALL) --editable ".[dev,openai,anthropic,google,mcp,otel,dask,postgres]"
	touch $@

.venv-hosted/.frameworks: pyproject.toml constraints.txt tests/frameworks/requirements.txt
	test -x $(@D)/bin/python || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --constraint constraints.txt --requirement tests/frameworks/requirements.txt \
		--editable ".[openai,anthropic,google,mcp]"
	touch $@

.venv-bench/.peers: pyproject.toml benchmarks/peers.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement benchmarks/peers.txt --editable ".[openai,postgres]"
	touch $@

$(PYRIGHT):
	npm install --silent --no-save --no-audit --no-fund --no-update-notifier --prefix $@.new $(@F)
	mv $@.new $@

build/lowest.txt: pyproject.toml
	mkdir -p build
	sed -n '/^dependencies/,/^dev/p' $< | sed 's/\[[a-z]*\]//g' | grep -o '[a-z-]*>=[0-9.]*' | sed 's/>=/==/' | sort -u > $@

# The type checkers cannot see through an editable install, so they get the layout as links.
build/typing: Makefile
	rm -rf $@ && mkdir -p $@/callboard
	ln -s ../../../package/__init__.py $@/callboard
	for layer in runtime actors patterns cli; do ln -s ../../../$$layer $@/callboard/$$layer; done
