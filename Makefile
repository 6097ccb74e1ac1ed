PYTHON ?= python3
VENV ?= .venv
# A folder of real data sets for the benchmarks; see docs/performance.md.
DATA ?=
# More arguments for pytest, such as ARGS="-k SVC".
ARGS ?=

export PATH := $(abspath $(VENV))/bin:$(PATH)
export FASTPR_DATA := $(DATA)
PY := $(abspath $(VENV))/bin/python
INSTALL := $(PY) -m pip install --quiet --disable-pip-version-check
BUILD := $(INSTALL) --no-build-isolation
SOURCES := meson.build meson.options $(shell find src -type f -not -name '*.pyc')
SANITIZED := $(abspath $(VENV))/sanitized

.PHONY: demo test test-paths lint bench sweep scale threads accuracy sanitize docs clean

demo: $(VENV)/installed
	$(PY) examples/demo.py

test: $(VENV)/installed $(VENV)/group-test
	$(PY) -m pytest $(ARGS)

# The tests again, on each slower vector path that this processor can run.
test-paths: $(VENV)/installed $(VENV)/group-test
	for isa in $$($(PY) -c 'import fastpr; print(*fastpr.runtime_info()["supported_isas"][1:])'); \
	do FASTPR_ISA=$$isa $(PY) -m pytest $(ARGS) || exit 1; done

lint: $(VENV)/installed $(VENV)/group-lint
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(VENV)/bin/cython-lint src/fastpr/_native/*.p[xy][dix]
	$(PY) -m mypy
	$(VENV)/bin/lint-imports

bench: $(VENV)/installed $(VENV)/group-bench
	$(PY) -m pytest bench --ignore bench/bench_sweep.py --ratios $(VENV)/ratios.json $(ARGS)

sweep: $(VENV)/installed $(VENV)/group-bench
	$(PY) -m pytest bench/bench_sweep.py --seconds 0.05 --benchmark-columns min $(ARGS)

scale threads accuracy: $(VENV)/installed $(VENV)/group-bench
	PYTHONPATH=tests $(PY) bench/$@.py $(ARGS)

# Needs GCC on Linux. Tests that measure time or memory, or start processes, are left out.
sanitize: $(VENV)/installed $(VENV)/group-test
	CC=gcc $(BUILD) --no-deps --upgrade --target $(SANITIZED) -Cbuild-dir=$(VENV)/build-sanitized \
		-Csetup-args=-Dchecked=true -Csetup-args=-Db_sanitize=address,undefined \
		-Csetup-args=-Dbuildtype=debug -Csetup-args=-Doptimization=1 .
	PYTHONPATH=$(SANITIZED) PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
		UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		$(PY) -m pytest --capture=sys -m 'not system' $(ARGS)

docs: $(VENV)/installed $(VENV)/group-test
	$(PY) docs/build_reference.py

clean:
	rm -rf $(VENV)

$(VENV)/created: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	$(INSTALL) --group build
	touch $@

$(VENV)/group-%: $(VENV)/created
	$(INSTALL) --group $*
	touch $@

$(VENV)/installed: $(VENV)/created $(SOURCES)
	@echo "Building fastpr; the first time takes a minute or two."
	$(BUILD) -Cbuild-dir=$(VENV)/build '.[plot]'
	touch $@
