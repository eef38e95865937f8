PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo test test-long lint docs bench bench-peers test-gpu bench-gpu

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/spa-ray demo $(ARGS)

# By default the files with the fewest tests come last. They are the slowest, and would leave a core idle.
test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# Clusters, 20 kills, the dashboard and the report. It needs Chromium and Prometheus on the PATH.
test-long: install
	$(BIN)/pytest -m long $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m spa_ray.settings.manual > docs/settings.md
	$(BIN)/python -m benchmarks.learning_report

bench: install bench-peers
	$(BIN)/python -m benchmarks.updates peers
	$(BIN)/python -m benchmarks.updates shapes
	$(BIN)/python -m benchmarks.pipeline
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.reading
	$(BIN)/python -m benchmarks.endurance
	$(BIN)/python -m benchmarks.solvers

# The peers need versions of Gymnasium that clash with RLlib's, so each has an environment of its own.
PEER_sbx := sbx-rl==0.28.0
PEER_sb3 := stable-baselines3==2.9.2
PEER_d3rlpy := d3rlpy==2.8.1

bench-peers: $(foreach peer,sbx sb3 d3rlpy,benchmarks/.peers/$(peer)/installed)

benchmarks/.peers/%/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install $$(grep ^torch== constraints.txt) $(PEER_$*)
	touch $@

# These two install nothing: they run on any Python from 3.12 on that has torch and numpy.
test-gpu:
	python3 -m unittest discover --verbose --start-directory tests/torch_only

bench-gpu:
	python3 -m benchmarks.updates gpu
