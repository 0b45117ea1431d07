PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint format

demo: $(VENV)/.core
	$(BIN)/python examples/support_desk.py
	$(BIN)/python examples/committee.py
	$(BIN)/python examples/warehouse.py

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n auto

lint: $(VENV)/.dev build/typing
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy -p callboard

format: $(VENV)/.dev
	$(BIN)/python -m ruff check --fix .
	$(BIN)/python -m ruff format .

$(VENV)/.core: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(INSTALL) --editable ".[dev,openai,anthropic,mcp,otel,dask]"
	touch $@

.PHONY: charts
charts: $(VENV)/.core
	$(INSTALL) matplotlib
	$(BIN)/python benchmarks/cost_charts.py

.PHONY: large-maps
large-maps: $(VENV)/.core
	$(BIN)/python tests/soak/large_maps.py

.PHONY: large-pages screenshot
large-pages: $(VENV)/.dev
	$(BIN)/python tests/soak/large_pages.py

screenshot: $(VENV)/.dev
	$(BIN)/python tests/support/screenshot.py docs/img/viewer.png
.PHONY: race-table soak-patterns
race-table: $(VENV)/.core
	$(BIN)/python tests/soak/race_table.py

soak-patterns: $(VENV)/.core
	$(BIN)/python tests/soak/explore_patterns.py
# Needs a model server: make test-model URL=http://127.0.0.1:8080 [MODEL=name] [RECORD=1]
.PHONY: test-model
test-model: $(VENV)/.dev
	$(BIN)/python tests/soak/real_model.py $(URL) $(if $(MODEL),--model $(MODEL)) $(if $(RECORD),--record)

.PHONY: reader-growth
reader-growth: $(VENV)/.core
	$(BIN)/python tests/soak/reader_growth.py

.PHONY: soak-kills soak-runs
soak-kills: $(VENV)/.core
	$(BIN)/python tests/soak/kills.py

soak-runs: $(VENV)/.core
	$(BIN)/python tests/soak/many_runs.py

# mypy cannot see through an editable install, so it gets the layout as links.
build/typing:
	mkdir -p $@/callboard
	for layer in runtime actors patterns cli; do ln -s ../../../$$layer $@/callboard/$$layer; done
