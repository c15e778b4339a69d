foreach(name order faults deadlock chain exposed process random unwritten interrupts holds)
  mxbridge_add_test(engine_${name} ${name}.c)
endforeach()
mxbridge_check_memory(engine_deadlock engine_order engine_faults engine_random engine_unwritten engine_interrupts)

# The engine reads its settings once, so each needs a process of its own.
function(add_test_with name variables)
  add_test(NAME engine_${name} COMMAND ${ARGN})
  set_tests_properties(engine_${name} PROPERTIES ENVIRONMENT "${variables}" TIMEOUT 300)
endfunction()

mxbridge_add_program(engine_settings settings.c)
add_test_with(settings_naive MXNET_ENGINE_TYPE=NaiveEngine engine_settings the_naive_engine_runs_work_at_once)
foreach(count 1 3)
  set(workers MXNET_CPU_WORKER_NTHREADS=${count})
  add_test_with(settings_${count}_workers ${workers} engine_settings the_worker_count_is_honoured)
endforeach()
add_test_with(settings_priority MXNET_CPU_WORKER_NTHREADS=1 engine_settings higher_priority_runs_first)
add_test_with(settings_threads "" engine_settings threads_start_on_first_need_and_sleep_when_idle)
foreach(name random faults exposed unwritten)
  add_test_with(${name}_naive MXNET_ENGINE_TYPE=NaiveEngine engine_${name})
endforeach()
add_test_with(nested_naive MXNET_ENGINE_TYPE=NaiveEngine
  engine_deadlock a_function_may_wait_for_the_function_that_pushed_it)
add_test_with(random_4_workers MXNET_CPU_WORKER_NTHREADS=4 engine_random)
add_test_with(faults_1_worker MXNET_CPU_WORKER_NTHREADS=1 engine_faults)

mxbridge_add_program(engine_backpressure backpressure.c)
add_test_with(backpressure "MXBRIDGE_QUEUE_MIB=4;MXNET_CPU_WORKER_NTHREADS=2" engine_backpressure)

if(MXBRIDGE_PEERS)
  mxbridge_add_test(engine_mxnet_callback mxnet_callback.cpp)
  target_include_directories(engine_mxnet_callback SYSTEM PRIVATE "${MXBRIDGE_PEERS}/mxnet2/mxnet/include")
endif()
