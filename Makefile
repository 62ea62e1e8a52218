PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
READY := .venv/ready
QUICK := not slow and not docker and not soak

.PHONY: run test test-slow test-docker test-faults test-outside soak bench lint stubs reference

run: $(INSTALLED)  ## Train on the gridworld over gRPC and show the result
	@$(BIN)/stepwire train gridworld

test: $(READY)  ## Run the quick tests
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m '$(QUICK)'

test-slow: $(READY)  ## Run the slow tests; the container tests too, where an engine answers
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m '(slow or docker) and not soak'

test-docker: $(READY)  ## Run the container tests alone; fails where there is no engine
	docker info > /dev/null
	$(BIN)/pytest -m 'docker and not soak'

test-faults: $(READY)  ## Strike each container with each kind of fault, once
	$(BIN)/pytest -m soak tests/integration/test_faults.py -k 8

test-outside: .peers/outside/ready  ## Train on other people's packages, and let Stable-Baselines3 use ours
	.peers/outside/bin/pytest tests/outside
	.peers/outside/bin/pytest -m soak tests/stepwire/test_registry.py -k 'phys2d or tabular'

soak: $(READY) test-outside  ## Run the long checks, then the quick tests with bounds checks in every kernel
	$(BIN)/pytest -n 3 --dist worksteal -m soak --timeout 3600
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -n 2 --dist loadfile -m '$(QUICK)'

bench: $(READY) .peers/common/ready .peers/mushroom/ready .peers/irsim/ready .peers/deep/ready  ## Run every benchmark beside its peer; ONLY=NAME picks some
	$(BIN)/python -m benchmarks $(ONLY)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint

stubs: $(READY)  ## Generate stepwire/v1 from proto/
	$(BIN)/python -m grpc_tools.protoc -I proto --python_out=$(or $(OUT),.) --pyi_out=$(or $(OUT),.) \
		--grpc_python_out=$(or $(OUT),.) proto/stepwire/v1/*.proto

reference: $(READY)  ## Generate docs/reference.md from the code
	$(BIN)/python docs/reference.py > docs/reference.md

# The dev install includes the plain one, so it sets both stamps.
$(READY): EXTRAS := [dev]
$(INSTALLED) $(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Stepwire needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.$(EXTRAS)'
	@touch $@ $(INSTALLED)

vpath %.txt benchmarks/peers tests/outside
.peers/%/ready: %.txt
	$(PYTHON) -m venv .peers/$*
	.peers/$*/bin/pip install --quiet --requirement $<
	@touch $@
