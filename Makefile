# Every target sets up what it needs. ARGS is passed on, as in: make train ARGS="algo=ars".
PYTHON ?= python3
BIN := .venv/bin
EXTRAS := box2d,mujoco,warp,video,export,plot,tune,ray,slurm,dev
PIP := -m pip install --quiet
SOURCES := pyproject.toml constraints.txt

.PHONY: train install test test-slow test-gpu test-mjlab test-ecosystem test-peers test-versions
.PHONY: test-wheel lint format acceptance kill-test scores robot-scores bench

train: .venv/.core
	$(BIN)/rlrun train $(ARGS)

install: .venv/.extras

test: install
	$(BIN)/pytest -q -n auto --maxprocesses 4 $(ARGS)

test-slow: install
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m slow $(ARGS)

# Only the files that have such tests are collected, so that no other file's imports matter.
test-gpu: install
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'torch sees no CUDA device'"
	$(BIN)/pytest -q -m gpu $$(grep -rl --include='test_*.py' 'mark\.gpu' tests) $(ARGS)

test-mjlab: .venv-mjlab/.installed
	.venv-mjlab/bin/python -c "import mjlab.tasks"  # or the tests would all skip
	.venv-mjlab/bin/pytest -q -m "" tests/sim/test_mjlab.py $(ARGS)

test-ecosystem: .venv-ecosystem/.installed
	.venv-ecosystem/bin/python -c "import minigrid, mlflow, wandb"  # or the tests would all skip
	.venv-ecosystem/bin/pytest -q -n auto --maxprocesses 4 tests/ecosystem $(ARGS)

test-peers: install .venv-peers/.installed
	$(BIN)/python -m scripts.smoke_peers

test-versions: install
	$(BIN)/python -m scripts.version_range $(ARGS)

test-wheel: install
	$(BIN)/python -m scripts.smoke_install

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: install
	$(BIN)/ruff check --fix --quiet .
	$(BIN)/ruff format .

acceptance: install
	$(BIN)/python -m scripts.acceptance $(ARGS)

kill-test: install
	$(BIN)/python -m scripts.kill_test $(ARGS)

scores: install
	$(BIN)/python -m scripts.scores $(ARGS)

robot-scores: install
	$(BIN)/python -m scripts.robot_scores $(ARGS)

# A GPU machine comes with builds of torch and JAX that suit its driver, so those are used.
ifneq (,$(findstring cuda,$(ARGS)))
bench:
	$(PYTHON) -m scripts.bench $(ARGS)
else
bench: install .venv-peers/.installed
	$(BIN)/python -m scripts.bench $(ARGS)
endif

.venv/.core: $(SOURCES)
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP) -c constraints.txt -e .
	touch $@

.venv/.extras: .venv/.core
	$(BIN)/python $(PIP) -c constraints.txt -e ".[$(EXTRAS)]"
	touch $@

# mjlab needs other versions of some packages than the rest does, so it lives apart.
.venv-mjlab/.installed: $(SOURCES)
	$(PYTHON) -m venv .venv-mjlab
	grep -Ev '^(mujoco|mujoco-warp|warp-lang|cloudpickle|rich)==' constraints.txt > .venv-mjlab/constraints.txt
	.venv-mjlab/bin/python $(PIP) -c .venv-mjlab/constraints.txt -e ".[mjlab,export]" pytest hypothesis
	touch $@

# panda-gym asks for NumPy 1, and works with 2.
.venv-ecosystem/.installed: $(SOURCES) tests/ecosystem/requirements.txt
	$(PYTHON) -m venv .venv-ecosystem
	grep -E '^(torch|mujoco|onnx.*)==' constraints.txt > .venv-ecosystem/constraints.txt
	.venv-ecosystem/bin/python $(PIP) -c .venv-ecosystem/constraints.txt -e ".[export,wandb,mlflow]" \
		-r tests/ecosystem/requirements.txt pytest pytest-xdist hypothesis
	.venv-ecosystem/bin/python $(PIP) --no-deps panda-gym==3.0.7
	touch $@

.venv-peers/.installed: scripts/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python $(PIP) -r $<
	touch $@
