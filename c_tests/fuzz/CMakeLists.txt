mxbridge_add_test(fuzz_calls calls.cpp)
target_compile_options(fuzz_calls PRIVATE -O1)
mxbridge_check_memory(fuzz_calls)
