PYTHON ?= $(shell for name in python3.11 python3.12 python3.13; do \
	$$name -c '' 2>/dev/null && echo $$name && exit; done; echo python3)
VENV := .venv
INSTALLED := $(VENV)/.installed
INSTALL := $(VENV)/bin/python -m pip install --constraint constraints.txt
# DVC's stages call whichever `mpsim` is on the path.
RUN := PATH="$(CURDIR)/$(VENV)/bin:$$PATH" DVC_NO_ANALYTICS=1
# Many tests compare runs exactly, which only a CPU allows. gpu-check runs those that are meant for a GPU.
# Others mostly wait for Ray or a server, so two cores hold three workers.
TEST := $(RUN) CUDA_VISIBLE_DEVICES= OPENBLAS_NUM_THREADS=1 pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

.PHONY: help install demo tables reproduce transformers base-encoder applications ui test test-quick gpu-check lint vouch

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-13s %s\n", $$1, $$2 }' Makefile

install: $(INSTALLED) ## Create .venv; the commands below do so when they need it

demo: install ## Run the whole pipeline on the bundled sample, in demo/
	@$(RUN) mpsim demo demo
	@echo "For the mpsim command: source $(VENV)/bin/activate" >&2

tables: install ## Train for the paper's Tables 1-4 with one seed, on the real corpora
	@$(RUN) mpsim sweep tables --seeds 1
	@$(RUN) mpsim report

reproduce: install ## Run the whole pipeline on the real corpora, and render reports/
	@$(RUN) mpsim repro
	@$(RUN) mpsim verify

transformers: install ## Add the systems on a pretrained encoder to reports/
	@$(RUN) mpsim repro optional/dvc.yaml
	@$(RUN) mpsim repro --single-item report

base-encoder: install ## Add larger fine-tuned encoders to reports/
	@$(RUN) mpsim sweep base-encoder
	@$(RUN) mpsim report

applications: install ## Add answer selection, entailment and other languages to reports/
	@for study in answer-selection answer-encoders entailment languages; do $(RUN) mpsim sweep $$study || exit; done
	@$(RUN) mpsim report

ui: install ## Browse the recorded trials in MLflow
	@$(RUN) mpsim ui

test: install ## Run the tests
	@$(TEST)

test-quick: install ## Run the tests that need no Ray, DVC or MLflow store
	@$(TEST) -m 'not slow' --hypothesis-profile quick

# It installs nothing, so that it serves on a machine that has only torch.
gpu-check: ## Run all that needs a real GPU, in under 8 minutes, and print a page for a bug report
	@$(RUN) $(if $(filter file,$(origin PYTHON)),python3,$(PYTHON)) scripts/gpu_check.py

vouch: install ## After an edit that changes no result: show so, and keep every trial's id
	@$(RUN) python scripts/vouch.py

# mypy needs the checkout under the name that it installs as.
lint: install ## Run ruff, mypy and import-linter
	@$(RUN) ruff check .
	@$(RUN) ruff format --check .
	@scratch=$$(mktemp -d) && trap 'rm -r "$$scratch"' EXIT && ln -s "$(CURDIR)" "$$scratch/mpsim" && cd "$$scratch" && \
		$(RUN) mypy --config-file mpsim/pyproject.toml --cache-dir "$(CURDIR)/.mypy_cache" -m mpsim -m mpsim.systems -m mpsim.nn -p mpsim.model -p mpsim.pipeline
	@$(RUN) lint-imports --no-cache

# An interrupted pip can leave a package half unpacked, so an unfinished .venv is built anew, from pip's cache.
# pip is renewed first: the one that comes with Python 3.11 takes twice as long.
$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' 2>/dev/null || { \
		echo "mpsim needs Python 3.11 to 3.13. $(PYTHON) is $$($(PYTHON) --version 2>/dev/null || echo missing)." >&2; \
		echo "Install one, or name it: make $(MAKECMDGOALS) PYTHON=/path/to/python3.11" >&2; exit 1; }
	@if [ -e $(VENV)/.unfinished ]; then echo "The last install was cut off; starting it again." >&2; rm -rf $(VENV); fi
	@echo "Installing into $(VENV). This downloads about 0.5 GB, and PyTorch: about 3 GB on Linux, where it brings CUDA." >&2
	@mkdir -p $(VENV) && touch $(VENV)/.unfinished && rm -f $@
	@$(PYTHON) -m venv $(VENV)
	@$(INSTALL) --quiet pip >&2
	@$(INSTALL) --editable '.[dev]' >&2
	@mv $(VENV)/.unfinished $@ && touch $@
