# Not linked to the library, which would keep it loaded whatever dlclose did.
add_executable(unload unload.c)
target_include_directories(unload PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(unload PRIVATE ${CMAKE_DL_LIBS})
add_test(NAME unload COMMAND unload "${MXBRIDGE_FILE}")
