PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo docs test test-mindspore lint system-packages clean

demo: $(VENV)/.runtime
	$(BIN)/akg build opdefs -o build/demo
	$(BIN)/python examples/demo.py build/demo

docs: $(VENV)/.runtime
	$(BIN)/pip install -q -e '.[docs]'
	$(BIN)/mkdocs build --strict

test: system-packages lint
	$(BIN)/python -m compileall -q dsl backends frontend
	$(BIN)/pytest -q -n auto --maxprocesses 8

# MindSpore is large, so it has its own environment. Its own akg would hide an editable one, so ours is installed whole.
test-mindspore: .venv-mindspore/.installed
	rm -rf build/lib
	.venv-mindspore/bin/pip install -q .
	.venv-mindspore/bin/pytest -q tests/frontend/ms/inside_mindspore.py

.venv-mindspore/.installed:
	$(PYTHON) -m venv .venv-mindspore
	.venv-mindspore/bin/pip install -q mindspore==2.10.0 decorator pytest
	touch $@

# The checkers cannot follow the package-dir mapping, so they get the installed layout as a tree of links.
lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	tree=$$(mktemp -d) && trap 'rm -r $$tree' EXIT && mkdir $$tree/akg \
	  && ln -s "$(CURDIR)"/frontend/* "$(CURDIR)"/dsl "$(CURDIR)"/backends "$(CURDIR)"/opdefs $$tree/akg \
	  && MYPYPATH=$$tree $(BIN)/mypy -p akg \
	  && PYTHONPATH=$$tree $(BIN)/lint-imports --no-cache

system-packages:
	tests/install-system-packages

$(VENV)/.runtime: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.test: $(VENV)/.runtime
	$(BIN)/pip install -q torch==2.13.0 -e '.[test,docs,gpu,cluster,npu,onnx]'
	touch $@

clean:
	rm -rf $(VENV) .venv-mindspore build *.egg-info
