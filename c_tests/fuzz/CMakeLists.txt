mxbridge_add_test(fuzz_calls calls.cpp)
target_compile_options(fuzz_calls PRIVATE -O1)
mxbridge_check_memory(fuzz_calls)

mxbridge_add_test(fuzz_failures failures.cpp)
mxbridge_check_memory(fuzz_failures)
add_test(NAME fuzz_failures_naive COMMAND fuzz_failures)
set_tests_properties(fuzz_failures_naive PROPERTIES ENVIRONMENT MXNET_ENGINE_TYPE=NaiveEngine TIMEOUT 300)
