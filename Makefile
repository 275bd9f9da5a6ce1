# Not python3, which may be newer than a dependency has wheels for.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

DATA ?= ../shared/data
CAMERAS ?= nuaa phone selfie tv classroom monitor lab
RUNS ?= runs/models
PEOPLE := $(DATA)/people/home $(DATA)/people/portraits
BUILD = $(BIN)/python models/build.py models/$(1).yaml --out $(RUNS)/$(1)

.PHONY: demo docs test test-manual lint benchmark benchmark-gpu models

demo: .venv/installed
	$(BIN)/iadg demo

docs: .venv/installed
	$(BIN)/python docs/gather.py
	$(BIN)/zensical build --clean
	@echo "To read and search it: $(BIN)/python -m http.server --bind 127.0.0.1 --directory build/site"

# One thread each, since two processes that both spin on every core slow each other down manyfold.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

test: .venv/installed
	$(PYTEST) --dist loadfile

test-manual: .venv/installed
	$(PYTEST) -m manual

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/inference.py
	$(BIN)/python benchmarks/serve.py
	$(BIN)/python benchmarks/prepare.py
	$(BIN)/python benchmarks/stream.py
	$(BIN)/python benchmarks/sessions.py $(DATA)/head-turns/1.mov

benchmark-gpu: .venv/installed
	$(BIN)/pytest -k cuda
	$(BIN)/python benchmarks/training.py --device cuda
	$(BIN)/python benchmarks/inference.py --torch cuda

models: .venv/installed
	$(call BUILD,open) $(PEOPLE)
	$(call BUILD,default) $(addprefix $(DATA)/,$(CAMERAS)) --from $(RUNS)/open
	cp $(RUNS)/open/model.onnx src/iadg/inference/models/open.onnx
	cp $(RUNS)/default/model.onnx src/iadg/inference/models/default.onnx

.venv/installed: pyproject.toml
	@$(PYTHON) -c "" 2>/dev/null || { echo "error: $(PYTHON) was not found. Install Python $$(cat .python-version)," \
	  "which .python-version names, or give its path as PYTHON=/path/to/python." >&2; exit 1; }
	$(PYTHON) -m venv .venv
	@[ "$$($(BIN)/python -V)" = "$$($(PYTHON) -V)" ] || { echo "error: .venv holds another Python than" \
	  "$(PYTHON). Remove that folder, and try again." >&2; exit 1; }
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@
