# The C tests again, under memory and race checkers.

.PHONY: test-asan test-valgrind test-tsan

ci: test-asan test-valgrind test-tsan

SANITIZERS := address,undefined

test-asan: build venv peers ## Run the C tests under AddressSanitizer, LeakSanitizer and UBSan
	$(call cmake-build,$(CMAKE_DIR)-asan,-DMXBRIDGE_SANITIZE=$(SANITIZERS),memory_tests)
	ASAN_OPTIONS=allocator_may_return_null=1 $(CTEST) --test-dir $(CMAKE_DIR)-asan -L memory

# AddressSanitizer sees only the C side's loads and stores. Valgrind sees the library's too.
VALGRIND := --quiet --fair-sched=yes --error-exitcode=1 --leak-check=full \
    --show-leak-kinds=definite,indirect --errors-for-leak-kinds=definite,indirect

test-valgrind: build venv peers ## Run the C tests under Valgrind
	$(call cmake-build,$(CMAKE_DIR),,memory_tests)
	@touch $(CMAKE_DIR)/DartConfiguration.tcl
	$(CTEST) --test-dir $(CMAKE_DIR) -L memory -T memcheck \
	    --overwrite MemoryCheckCommand=$$(command -v valgrind) \
	    --overwrite MemoryCheckCommandOptions='$(VALGRIND)' \
	    || { cat $(CMAKE_DIR)/Testing/Temporary/MemoryChecker.*.log; false; }

# The library is instrumented too, or the detector would not see its locks and atomics.
test-tsan: ONLY := races engine_order engine_faults engine_random race_control
test-tsan: venv peers ## Run the threaded C tests, and the library, under ThreadSanitizer
	c_tests/race_detector/build-library build/tsan
	$(call cmake-build,build/cmake-tsan,-DMXBRIDGE_SANITIZE=thread \
	    -DMXBRIDGE_PREBUILT=$(abspath build/tsan/library/libmxbridge.so))
	TSAN_OPTIONS=halt_on_error=1 $(CTEST) --test-dir build/cmake-tsan
