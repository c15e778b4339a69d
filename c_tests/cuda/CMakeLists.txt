# The GPU suite. Each program runs on the simulated driver, and again as <name>_gpu where there is a real one.
add_subdirectory(sim)
find_library(NVIDIA_DRIVER libcuda.so.1)

# Compiled in, so that the programs can be carried to another machine.
file(READ peer.ptx peer_ptx)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS peer.ptx)
file(CONFIGURE OUTPUT peer_ptx.h CONTENT "inline constexpr char kPeerPtx[] = R\"(@peer_ptx@)\";\n" @ONLY)

# The programs that `make gpu-kit` packs.
add_custom_target(gpu_programs)

function(add_cuda_test name source)
  mxbridge_add_test(${name} ${source})
  target_include_directories(${name} PRIVATE sim sim/include "${CMAKE_CURRENT_BINARY_DIR}")
  add_dependencies(gpu_programs ${name})
  # Linked by name and with no run path, so that the environment decides which driver is loaded.
  add_dependencies(${name} cusim)
  target_link_libraries(${name} PRIVATE "-L$<TARGET_FILE_DIR:cusim>" -l:libcuda.so.1)
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT_MODIFICATION "LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:cusim>")
  # Again with a host that runs far ahead of the GPU, and with the oldest driver that we support.
  foreach(variant IN ITEMS "far_ahead;CUSIM_FAR_AHEAD=1" "old_driver;CUSIM_VERSION=12000")
    list(POP_FRONT variant suffix)
    add_test(NAME ${name}_${suffix} COMMAND ${name})
    set_tests_properties(${name}_${suffix} PROPERTIES TIMEOUT 300 ENVIRONMENT ${variant}
      ENVIRONMENT_MODIFICATION "LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:cusim>")
  endforeach()
  if(NVIDIA_DRIVER)
    add_test(NAME ${name}_gpu COMMAND ${name})
    set_tests_properties(${name}_gpu PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77 RUN_SERIAL ON)
  endif()
endfunction()

if(NOT NVIDIA_DRIVER)
  # Listed among the tests that did not run, so that a pass is not taken for one on hardware.
  add_test(NAME cuda_on_a_real_gpu COMMAND sh -c "echo 'skipped: there is no NVIDIA driver'; exit 77")
  set_tests_properties(cuda_on_a_real_gpu PROPERTIES SKIP_RETURN_CODE 77)
endif()

mxbridge_add_test(cuda_no_driver no_driver.cpp)
add_cuda_test(example_cuda_handover "${PROJECT_SOURCE_DIR}/examples/cuda/handover.c")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/no_driver.cpp$")
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_cuda_test(cuda_${name} "${source}")
endforeach()

mxbridge_check_memory(cuda_capture cuda_contexts cuda_engine)
