# Each target first installs what it lacks. docs/building.md has the details.

# A preset of CMakePresets.json.
PRESET ?= release
BUILD := $(if $(filter release,$(PRESET)),build,build-$(PRESET))
BUNDLE ?= $(BUILD)/gpu-bundle
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)

PYTHON := .venv/bin/python
PYTHON_3_12 := .venv-bundle/bin/python
export ACCY_BIN := $(CURDIR)/$(BUILD)/bin
export PYTHONPATH := $(CURDIR)/$(BUILD)/python$(if $(PYTHONPATH),:$(PYTHONPATH))

.PHONY: build demo test test-frontends test-install test-bundle install wheel wheel-slim lint format bench bench-calls gpu-bundle clean
.PHONY: bench-timing bench-symbolic bench-symbolic-counts audit-costs
.PHONY: test-mutants test-generate test-torch-sweep test-vision torch-docs
.PHONY: setup-build setup-test setup-lint setup-frontends setup-abi3 setup-bundle
.NOTPARALLEL:

build: $(BUILD)/build.ninja
	cmake --build $(BUILD) --parallel $(JOBS) --target lib/all tools/all python/all
	@python3 scripts/setup_venv.py build --package $(BUILD)/python

demo: build
	@$(PYTHON) examples/ffn_block.py --output $(BUILD)/demo

test: build setup-test
	cmake --build $(BUILD) --parallel $(JOBS)
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure
	PATH="$(CURDIR)/.venv/bin:$$PATH" $(PYTHON) -m pytest --numprocesses $(JOBS)

# MUTANTS="--first=50000 --count=100" passes options.
MUTANTS ?= --first=400 --count=20000
test-mutants: build
	cmake --build $(BUILD) --parallel $(JOBS) --target AccyMutate
	$(BUILD)/unittests/AccyMutate $(MUTANTS) --faults=$(BUILD)/mutants unittests/Mutation/inputs/*.mlir

# Without bytecode on disk, each process would compile torch and transformers again.
test-frontends: build setup-test setup-frontends
	cmake --build $(BUILD) --target AccyFakeCuda AccyIdleCuda
	PYTHONDONTWRITEBYTECODE= PATH="$(CURDIR)/.venv/bin:$$PATH" \
	  $(PYTHON) -m pytest --numprocesses $(JOBS) test/frontends

# SWEEP="--modes float16 --only 'nn.*'" passes options.
test-torch-sweep: build setup-frontends
	PYTHONDONTWRITEBYTECODE= SYMPY_CACHE_SIZE=none $(PYTHON) test/frontends/torch_opinfo_sweep.py \
	  --results $(BUILD)/torch-sweep.jsonl $(SWEEP)

test-vision: build setup-test setup-frontends
	PYTHONDONTWRITEBYTECODE= $(PYTHON) -m pytest --capture=no test/frontends/vision_models.py

test-generate: build setup-test setup-frontends
	PYTHONDONTWRITEBYTECODE= $(PYTHON) -m pytest --capture=no test/frontends/language_model.py

torch-docs: build setup-frontends
	PYTHONDONTWRITEBYTECODE= $(PYTHON) test/frontends/torch_opinfo_sweep.py --write-docs

test-install: wheel setup-test setup-frontends
	PYTHONPATH= $(PYTHON) -m pytest test/install

# RUN="--only tests --budget 3000" passes options.
test-bundle: gpu-bundle setup-bundle
	rm -f $(BUILD)/sim-results.jsonl
	PYTHONPATH= PATH="$$PATH:$(CURDIR)/.venv/bin" $(PYTHON_3_12) $(BUNDLE)/run.py --device=sim \
	  --jobs $(JOBS) --output $(BUILD)/sim-results.jsonl $(RUN)

install: build
	cmake --install $(BUILD) --prefix "$(PREFIX)"

# $(call write-wheel,PYTHON,FOLDER,FLAGS)
define write-wheel
rm -f $2/accy-*.whl
PYTHONPATH= CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $1 -m pip wheel --disable-pip-version-check \
  --no-build-isolation --no-deps --wheel-dir $2 $3 $(if $(MLIR_DIR),--config-settings=cmake.define.MLIR_DIR="$(MLIR_DIR)") .
endef

wheel: build
	$(call write-wheel,$(PYTHON),dist)

wheel-slim: build setup-abi3
	$(call write-wheel,$(PYTHON_3_12),$(BUILD)/slim,--config-settings=cmake.define.ACCY_SLIM_WHEEL=ON)

# FILES="a.cpp b.py" limits these two to some files.
lint: $(BUILD)/build.ninja setup-lint setup-test
	$(PYTHON) scripts/lint.py --build $(BUILD) --jobs $(JOBS) $(FILES)

format: setup-lint
	$(PYTHON) scripts/lint.py --format $(FILES)

# BENCH="--only ffn_gelu" passes options.
$(BUILD)/xla: | setup-test
	$(PYTHON) -m pip install --quiet --no-deps --target $@.partial --upgrade \
	  $$($(PYTHON) -c 'import jax; print(*(f"jax-cuda13-{each}=={jax.__version__}" for each in ("plugin", "pjrt")))')
	mv $@.partial $@

bench: build setup-test $(BUILD)/xla
	@$(PYTHON) -m benchmarks $(BENCH)

bench-timing: build setup-test
	@$(PYTHON) -m benchmarks.timing $(BENCH)

bench-symbolic: build setup-test
	@$(PYTHON) -m benchmarks.symbolic $(BENCH)

bench-symbolic-counts: build setup-test
	@$(PYTHON) -m benchmarks.symbolic_counts $(BENCH)

audit-costs: build setup-test
	@$(PYTHON) -m benchmarks.audit $(BENCH)

bench-calls: build setup-test setup-frontends
	cmake --build $(BUILD) --target AccyIdleCuda
	@LD_LIBRARY_PATH="$(CURDIR)/$(BUILD)/unittests/idle-cuda:$$LD_LIBRARY_PATH" $(PYTHON) -m benchmarks.host_time $(BENCH)

gpu-bundle: wheel-slim
	cmake --build $(BUILD) --parallel $(JOBS) --target AccyFakeCuda AccyIdleCuda
	$(PYTHON) scripts/gpu_bundle/write_bundle.py $(BUNDLE)

clean:
	rm -rf $(BUILD) build-wheel dist

$(BUILD)/build.ninja: CMakePresets.json | setup-build
	cmake --preset $(PRESET) $(if $(MLIR_DIR),-DMLIR_DIR="$(MLIR_DIR)")

setup-build setup-test setup-lint: setup-%:
	@scripts/install_packages.sh $*
	@python3 scripts/setup_venv.py $*

setup-frontends setup-abi3 setup-bundle: setup-%:
	@python3 scripts/setup_venv.py $*

setup-test setup-lint setup-frontends setup-abi3: setup-build
setup-bundle: setup-abi3 setup-frontends
