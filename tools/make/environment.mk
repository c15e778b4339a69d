# The Python environment, and the peer libraries that tests and benchmarks compare with.

export UV_PYTHON_DOWNLOADS := never
# uv installs no bytecode. Unless Python may cache it, each process that a test starts compiles PyTorch or MXNet anew.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(VENV)/bin/uv pip install --quiet --python $(VENV)

# A stamp is named for its inputs' content, not their age, so that checkouts can share one VENV.
stamp = $(VENV)/.installed-$(firstword $(shell cat $(1) | cksum))

REQUIREMENTS := $(wildcard tools/requirements/*.txt)
TORCH_REQUIREMENTS := tools/requirements/extra/torch.txt
FRONTEND_REQUIREMENTS := tools/requirements/extra/mxnet-frontend.txt
FBGEMM_REQUIREMENTS := tools/requirements/extra/fbgemm.txt

.PHONY: venv torch peers

venv: $(call stamp,$(REQUIREMENTS)) ## Install tools/requirements/*.txt

torch: venv $(call stamp,$(TORCH_REQUIREMENTS)) ## Install PyTorch, whose tests are skipped without it

peers: $(PEERS)/mxnet2 $(PEERS)/mxnet1 $(call stamp,$(FRONTEND_REQUIREMENTS)) ## Unpack MXNet 2.0 and 1.9

$(VENV)/bin/uv:
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet uv

$(call stamp,$(REQUIREMENTS)): | $(VENV)/bin/uv
	$(INSTALL) $(addprefix -r ,$(REQUIREMENTS))
	@touch $@

$(call stamp,$(TORCH_REQUIREMENTS)): | $(VENV)/bin/uv
	$(INSTALL) -r $(TORCH_REQUIREMENTS)
	@touch $@

$(PEERS)/mxnet2: MXNET_VERSION := 2.0.0b1
$(PEERS)/mxnet1: MXNET_VERSION := 1.9.1
$(PEERS)/mxnet2 $(PEERS)/mxnet1: | $(VENV)/bin/uv
	$(INSTALL) --no-deps --target $@.partial mxnet==$(MXNET_VERSION)
	@mv $@.partial $@

# MXNet's frontends need an old NumPy, hence an old Python. Without one, their tests are skipped.
$(call stamp,$(FRONTEND_REQUIREMENTS)): | $(VENV)/bin/uv
	@if python=$$($(VENV)/bin/uv python find --system --no-project '>=3.8,<3.12'); then \
	    $(VENV)/bin/uv venv --quiet --clear --python "$$python" $(PEERS)/frontend && \
	    $(VENV)/bin/uv pip install --quiet --python $(PEERS)/frontend -r $(FRONTEND_REQUIREMENTS) && \
	    touch $@; \
	else echo "No Python 3.8 to 3.11: tests of MXNet's Python frontends will be skipped."; fi

# FBGEMM is built for one version of PyTorch, so the benchmark runs it in an environment of its own.
$(call stamp,$(FBGEMM_REQUIREMENTS)): | $(VENV)/bin/uv
	$(VENV)/bin/uv venv --quiet --clear --python $(VENV)/bin/python $(PEERS)/fbgemm
	$(VENV)/bin/uv pip install --quiet --python $(PEERS)/fbgemm -r $(FBGEMM_REQUIREMENTS)
	@touch $@

bench: torch $(call stamp,$(FBGEMM_REQUIREMENTS))
