# Each target does its own set-up, on Debian and Ubuntu.

PYTHON ?= python3
BIN := .venv/bin
NATIVE := CMakeLists.txt pyproject.toml $(shell find collector -type f)
CXX_FILES = $(shell find collector tests benchmarks -name '*.cpp' -o -name '*.h' -o -name '*.cu')
PACKAGES := g++ python3-venv pocl-opencl-icd ocl-icd-opencl-dev
# For the tests of `gputime env`, of plug-ins, of the page and of AMD's code.
TEST_PACKAGES := octave gfortran tcsh fish environment-modules chromium clang-19 clang-tools-19 lld-19 llvm-19 openmpi-bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: demo test lint format wheel system

demo: .venv/installed
	$(BIN)/gputime demo

test: .venv/installed
	@$(MAKE) --no-print-directory system PACKAGES="$(TEST_PACKAGES)"
	$(BIN)/pytest $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

format: .venv/tools
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .
	$(BIN)/clang-format -i $(CXX_FILES)

wheel: .venv/tools
	$(BIN)/pip wheel --quiet --no-deps --no-build-isolation --config-settings=build-dir=build/wheel -w dist .

system:
	@[ "$$(dpkg-query -W -f='$${db:Status-Status}\n' $(PACKAGES) 2>/dev/null | grep -c '^installed')" -ge $(words $(PACKAGES)) ] || \
	  { $(SUDO) apt-get update && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(PACKAGES); }

# The build requirements go into the environment too: tests compile against their headers.
.venv/tools: pyproject.toml | system
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade 'pip>=25.1'
	$(BIN)/pip install --quiet --group dev cmake ninja \
	  $$(sed -n '/^requires = \[/,/^]/s/^ *"\(.*\)",/\1/p' pyproject.toml)
	touch $@

.venv/installed: .venv/tools $(NATIVE)
	PATH="$(CURDIR)/$(BIN):$$PATH" GPUTIME_WERROR=ON \
	  $(BIN)/pip install --quiet --no-build-isolation --config-settings=build-dir=build/editable --editable .
	touch $@
