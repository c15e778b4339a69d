mxbridge_add_tests_here(models_ memory)
get_directory_property(tests TESTS)
mxbridge_need_onnxruntime(${tests})
