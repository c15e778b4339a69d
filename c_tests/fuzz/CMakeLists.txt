mxbridge_add_test(fuzz_calls calls.cpp)
target_compile_options(fuzz_calls PRIVATE -O1)
mxbridge_check_memory(fuzz_calls)

mxbridge_add_test(fuzz_failures failures.cpp)
mxbridge_check_memory(fuzz_failures)
add_test(NAME fuzz_failures_naive COMMAND fuzz_failures)
set_tests_properties(fuzz_failures_naive PROPERTIES ENVIRONMENT MXNET_ENGINE_TYPE=NaiveEngine TIMEOUT 300)

mxbridge_add_test(fuzz_objects objects.cpp)
# This halves the time that it takes to compile for `make test-asan`.
target_compile_options(fuzz_objects PRIVATE -g1 -fno-sanitize=undefined)
mxbridge_check_memory(fuzz_objects)
mxbridge_need_onnxruntime(fuzz_objects)

# ONNX Runtime is slow under Valgrind, which therefore gets only the tests that do without it.
set_property(TEST fuzz_objects APPEND PROPERTY LABELS not_valgrind)
add_test(NAME fuzz_objects_without_inference
         COMMAND fuzz_objects tables_agree_with_the_model symbols_agree_with_the_model iterators_agree_with_the_model
                 the_profiler_agrees_with_the_model)
set_tests_properties(fuzz_objects_without_inference PROPERTIES LABELS memory TIMEOUT 300)
