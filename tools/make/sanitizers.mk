# The C tests again, under memory and race checkers.

.PHONY: asan-library tsan-library fuzz test-asan test-valgrind test-tsan

ci-builds: asan-library tsan-library
ci-tests: test-asan test-valgrind test-tsan

# The library is instrumented too, by stable Rust and for the C compiler's runtime. Naming the target keeps the flags
# away from build scripts.
HOST := $(shell rustc --print host-tuple)
ASAN_LIBRARY := $(abspath build/asan/$(HOST)/debug/libmxbridge.so)
ASAN_FLAGS := -Zsanitizer=address -Zexternal-clangrt -Cunsafe-allow-abi-mismatch=sanitizer -Clink-arg=-lasan
ASAN_CMAKE := -DMXBRIDGE_SANITIZE=address,undefined -DMXBRIDGE_PREBUILT=$(ASAN_LIBRARY)

asan-library:
	RUSTC_BOOTSTRAP=1 RUSTFLAGS='$(ASAN_FLAGS)' $(CARGO) build --target $(HOST) --target-dir build/asan

test-asan: asan-library venv peers ## Run the C tests, and the library, under AddressSanitizer and UBSan
	$(call cmake-build,build/cmake-asan,$(ASAN_CMAKE),memory_tests)
	ASAN_OPTIONS=allocator_may_return_null=1 $(CTEST) --test-dir build/cmake-asan -L memory

FUZZERS := $(patsubst c_tests/fuzz/%.cpp,fuzz_%,$(wildcard c_tests/fuzz/*.cpp))
FUZZ_SECONDS ?= 600
FUZZ_SEED ?= $(shell date +%s)000

fuzz: asan-library venv peers ## Fuzz sequences of C calls under AddressSanitizer, for FUZZ_SECONDS in all
	$(call cmake-build,build/cmake-asan,$(ASAN_CMAKE),$(FUZZERS))
	VIRTUAL_ENV=$(VENV) FUZZ_SEED=$(FUZZ_SEED) c_tests/fuzz/run-all $(FUZZ_SECONDS) \
	    $(addprefix build/cmake-asan/c_tests/fuzz/,$(or $(ONLY),$(FUZZERS)))

# Valgrind sees the library as it is shipped, and reads of memory that was never written.
VALGRIND := --quiet --fair-sched=yes --error-exitcode=1 --leak-check=full \
    --show-leak-kinds=definite,indirect --errors-for-leak-kinds=definite,indirect \
    --suppressions=$(CURDIR)/c_tests/models/valgrind.supp

test-valgrind: build venv peers ## Run the C tests under Valgrind
	$(call cmake-build,$(CMAKE_DIR),,memory_tests)
	@touch $(CMAKE_DIR)/DartConfiguration.tcl
	$(CTEST) --test-dir $(CMAKE_DIR) -L memory -LE not_valgrind -T memcheck \
	    --overwrite MemoryCheckCommand=$$(command -v valgrind) \
	    --overwrite MemoryCheckCommandOptions='$(VALGRIND)' \
	    || { cat $(CMAKE_DIR)/Testing/Temporary/MemoryChecker.*.log; false; }

tsan-library:
	c_tests/race_detector/build-library build/tsan

# The first run checks the library's own code, which is instrumented. The second has the library as it is shipped.
test-tsan: ONLY := races engine_order engine_exposed engine_faults engine_random engine_unwritten \
    engine_interrupts engine_holds race_control state profiler
test-tsan: tsan-library build venv peers ## Run the threaded C tests under ThreadSanitizer, on both kinds of library
	$(call cmake-build,build/cmake-tsan,-DMXBRIDGE_SANITIZE=thread \
	    -DMXBRIDGE_PREBUILT=$(abspath build/tsan/library/libmxbridge.so))
	TSAN_OPTIONS=halt_on_error=1 $(CTEST) --test-dir build/cmake-tsan
	LD_LIBRARY_PATH=$(LIBRARY_DIR) TSAN_OPTIONS=halt_on_error=1 $(CTEST) --test-dir build/cmake-tsan
