# make example   set up .venv and fit sleepstudy
# make test      lint, types and tests
# make bench     race lme4; pass options as ARGS='tiny growth --seed 2', and an R of your own as RSCRIPT=Rscript

PYTHON ?= python3
export PYTHON
BIN := .venv/bin
INSTALLED := .venv/.installed

CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
R_PACKAGES := r-lme4=2.0 r-lmertest r-pbkrtest r-emmeans r-data.table r-jsonlite r-nlme
ifndef RSCRIPT
RSCRIPT := .bench/r/bin/Rscript
R_INSTALLED := .bench/r/.installed
endif

.PHONY: example test bench setup

example: setup
	$(BIN)/lmmfit examples/data/sleepstudy.csv --formula 'Reaction ~ Days + (Days | Subject)'

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -n 2
	$(BIN)/pytest -n 2

bench: setup $(R_INSTALLED) .bench/mixedlm/.installed
	RSCRIPT='$(RSCRIPT)' MIXEDLM_PYTHON=.bench/mixedlm/bin/python $(BIN)/python -m benchmarks.race $(ARGS)

# An editable install compiles nothing, and start-up time is part of every fit.
setup: $(INSTALLED)
	@$(BIN)/python -m compileall -q lmmcli

$(INSTALLED): pyproject.toml
	test -x $(BIN)/pip || .ci/system-packages $(PYTHON) -m venv .venv
	PYTHON=$(BIN)/python .ci/system-packages $(BIN)/pip install --quiet --editable '.[cholmod,report,cluster,dev]'
	touch $@

.bench/r/.installed:
	@test -n '$(CONDA)' || { echo 'make bench needs micromamba, mamba or conda, or RSCRIPT=an R with lme4 2.0 and data.table' >&2; exit 1; }
	rm -rf .bench/r
	'$(CONDA)' create --yes --quiet --prefix '$(CURDIR)/.bench/r' --override-channels --channel conda-forge $(R_PACKAGES)
	touch $@

.bench/mixedlm/.installed: | $(INSTALLED)
	$(BIN)/python -m venv .bench/mixedlm
	.bench/mixedlm/bin/pip install --quiet mixedlm==1.3.0 pandas
	touch $@
