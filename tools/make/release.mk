# What a release ships: the wheel and the C package, both for any Linux that has glibc 2.28 or later.

DIST ?= dist
DIST_REQUIREMENTS := tools/requirements/extra/dist.txt
# Another linker makes cargo compile everything again, so this build has a directory of its own.
DIST_TARGET := $(TARGET_DIR)/dist
PACKAGE := mxbridge-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)-linux-$(shell uname -m)
PACKAGE_DIR := $(abspath build/dist-$(PROFILE))

.PHONY: wheel tarball lint-dist

$(call stamp,$(DIST_REQUIREMENTS)): | $(VENV)/bin/uv
	$(INSTALL) -r $(DIST_REQUIREMENTS)
	@touch $@

wheel tarball: venv $(call stamp,$(DIST_REQUIREMENTS))
wheel tarball: export CC := $(CURDIR)/tools/dist/cc
wheel tarball: export CARGO_TARGET_$(shell uname -m | tr a-z A-Z)_UNKNOWN_LINUX_GNU_LINKER := $(CURDIR)/tools/dist/cc
wheel tarball: export CARGO_TARGET_DIR := $(DIST_TARGET)
# Debugging information and messages of panics name source files, and a release must not name the builder's.
wheel tarball: export CFLAGS := -g0
wheel tarball: export RUSTFLAGS := --remap-path-prefix=$(or $(CARGO_HOME),$(HOME)/.cargo)=cargo
wheel tarball: export DIST_PYTHON := $(VENV)/bin/python

wheel: ## Build the manylinux wheel under dist/
	rm -rf $(PACKAGE_DIR)/wheel
	MAKEFLAGS= uv build --wheel --out-dir $(PACKAGE_DIR)/wheel
	auditwheel repair --plat manylinux_2_28_$(shell uname -m) --only-plat --wheel-dir $(DIST) $(PACKAGE_DIR)/wheel/*.whl

tarball: ## Pack the libraries, headers and package files for C under dist/
	rm -rf $(PACKAGE_DIR)/$(PACKAGE)
	cmake -S . -B $(PACKAGE_DIR)/cmake --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DMXBRIDGE_BUILD_TESTS=OFF \
	    -DMXBRIDGE_CARGO_PROFILE=$(PROFILE) -DMXBRIDGE_CARGO_TARGET_DIR=$(DIST_TARGET) -DCMAKE_INSTALL_MESSAGE=NEVER
	MAKEFLAGS= cmake --build $(PACKAGE_DIR)/cmake --parallel $(JOBS) -- --silent
	cmake --install $(PACKAGE_DIR)/cmake --prefix $(PACKAGE_DIR)/$(PACKAGE)
	python tools/dist/licenses.py $(PACKAGE_DIR)/$(PACKAGE)/share/doc/mxbridge/THIRD-PARTY-LICENSES Cargo.toml
	mkdir -p $(DIST)
	tar --create --gzip --sort=name --owner=0 --group=0 --file $(DIST)/$(PACKAGE).tar.gz -C $(PACKAGE_DIR) $(PACKAGE)

lint-dist: venv
	mypy --strict tools/dist

lint: lint-dist
