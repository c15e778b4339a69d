# The snapshot of our interfaces, and the lints of the examples in other languages, which tests/bindings runs.

.PHONY: abi-check abi-accept lint-bindings format-bindings

abi-check: python venv ## Compare the C ABI, the Python package and the command line with tools/abi/snapshot.txt
	python tools/abi check

abi-accept: headers python venv ## Add what is new to tools/abi/snapshot.txt; it refuses a removal or a change
	python tools/abi accept $(ARGS)

# The examples find the library as a user's project would, so even their lints need a prefix.
LINT_PREFIX := $(abspath build/lint-prefix)
RUST_EXAMPLE := cd examples/rust && CARGO_TARGET_DIR=$(TARGET_DIR)/rust-example $(CARGO)

lint-bindings: export PKG_CONFIG_PATH := $(LINT_PREFIX)/lib/pkgconfig
lint-bindings: build venv
	mypy --strict tools/abi tools/generate
	mypy --strict examples/cffi
	cmake -S . -B $(LINT_PREFIX)/build --log-level=WARNING -DMXBRIDGE_PREBUILT=$(MXBRIDGE_LIBRARY) \
	    -DMXBRIDGE_BUILD_TESTS=OFF -DMXBRIDGE_BUILD_COMPAT=OFF -DMXBRIDGE_BUILD_STATIC=OFF -DCMAKE_INSTALL_MESSAGE=NEVER
	cmake --install $(LINT_PREFIX)/build --prefix $(LINT_PREFIX)
	$(RUST_EXAMPLE) fmt --check
	$(call with-tool,clang,$(RUST_EXAMPLE) clippy --locked -- -D warnings)
	$(call with-tool,go,cd examples/go && ! gofmt -d . | grep . && go vet .)

# $(call with-tool,program,command). Only CI insists on the program.
with-tool = $(if $(filter true,$(CI))$(shell command -v $(1)),$(2),@echo 'Skipped: no $(1) is installed.')

format-bindings:
	$(RUST_EXAMPLE) fmt
	$(call with-tool,go,gofmt -w examples/go)

lint: lint-bindings
format: format-bindings
