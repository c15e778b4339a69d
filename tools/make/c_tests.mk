# The programs in c_tests/ and examples/, built by CMake and run by ctest.

CMAKE_DIR := build/cmake-$(PROFILE)

# $(call cmake-build,directory,options,target). ONLY='name ...' builds just those programs.
define cmake-build
cmake -S . -B $(1) --log-level=WARNING -DMXBRIDGE_BUILD_TESTS=ON -DMXBRIDGE_BUILD_STATIC=OFF -DMXBRIDGE_PEERS=$(PEERS) \
    -DMXBRIDGE_CARGO_PROFILE=$(PROFILE) -DMXBRIDGE_CARGO_TARGET_DIR=$(TARGET_DIR) $(2)
MAKEFLAGS= cmake --build $(1) --parallel $(JOBS) --target $(or $(ONLY),$(3),all) -- --silent
endef

CTEST = ctest --output-on-failure --no-tests=error --parallel $(JOBS) \
    $(if $(ONLY),-R '^($(subst $() ,|,$(ONLY)))') $(ARGS)

.PHONY: test-c

test-c: build venv peers ## Run the C and C++ tests and examples; ONLY=name runs one program
	$(call cmake-build,$(CMAKE_DIR))
	$(CTEST) --test-dir $(CMAKE_DIR)
