# The negative controls: these tests pass only if the detector reports a race.
if(MXBRIDGE_SANITIZE STREQUAL thread)
  mxbridge_add_program(race_control control.c)
  add_test(NAME race_control_in_callbacks COMMAND race_control two_readers_that_write_are_a_race)
  add_test(NAME race_control_in_library
    COMMAND race_control an_operator_beside_an_undeclared_writer_is_a_race)
  set_tests_properties(race_control_in_callbacks race_control_in_library PROPERTIES
    ENVIRONMENT MXNET_CPU_WORKER_NTHREADS=2
    PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race")
endif()
