# The Python package, run from the checkout. Nothing is installed, so several checkouts can share one VENV.

export PYTHONPATH := $(CURDIR)/python:$(CURDIR)/tools$(if $(PYTHONPATH),:$(PYTHONPATH))
export MYPYPATH := $(CURDIR)/python:$(CURDIR)/tools

EXTENSION_DIR := $(TARGET_DIR)/python
EXTENSION_CARGO := cd python && PYO3_NO_PYTHON=1 CARGO_TARGET_DIR=$(EXTENSION_DIR) $(CARGO)

# $(call build-extension,profile)
define build-extension
$(EXTENSION_CARGO) build --profile $(1)
ln -sf $(EXTENSION_DIR)/$(patsubst dev,debug,$(1))/libmxbridge_native.so python/mxbridge/_native.abi3.so
endef

.PHONY: python python-release lint-python format-python

python: build ## Build the extension in place, for use with PYTHONPATH=python
	$(call build-extension,$(PROFILE))

python-release:
	$(call build-extension,release)

lint-python: venv
	$(EXTENSION_CARGO) fmt --check
	$(EXTENSION_CARGO) clippy -- -D warnings
	mypy --strict python/mxbridge --exclude _import_path
	MYPYPATH=python/mxbridge/_import_path mypy --strict -m mxnet

format-python:
	$(EXTENSION_CARGO) fmt

demo test-python: python
bench: python-release
lint: lint-python
format: format-python
