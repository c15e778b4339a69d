# These measure or limit the process's memory, so they do not run under the memory checkers.
mxbridge_add_tests_here(endurance_)
mxbridge_need_onnxruntime(endurance_soak_inference)
