# The extension module, and the licences of what the wheel holds. Only a build of the wheel comes here.

set(target_dir "${MXBRIDGE_CARGO_TARGET_DIR}/python")
string(REGEX REPLACE "^dev$" debug profile_dir "${MXBRIDGE_CARGO_PROFILE}")
set(extension "${target_dir}/${profile_dir}/libmxbridge_native.so")

# The stable ABI is the same for every interpreter, so PyO3 need not look at one, nor rebuild for another.
add_custom_target(mxbridge_extension ALL
  COMMAND "${CMAKE_COMMAND}" -E env PYO3_NO_PYTHON=1
          "${MXBRIDGE_CARGO}" build --locked --profile ${MXBRIDGE_CARGO_PROFILE} --target-dir "${target_dir}"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  BYPRODUCTS "${extension}"
  VERBATIM)

install(PROGRAMS "${extension}" DESTINATION . RENAME _native.abi3.so)

set(licenses "${CMAKE_CURRENT_BINARY_DIR}/THIRD-PARTY-LICENSES")
add_custom_target(mxbridge_licenses ALL
  COMMAND "${CMAKE_COMMAND}" -E env "CARGO=${MXBRIDGE_CARGO}"
          "${Python_EXECUTABLE}" tools/dist/licenses.py "${licenses}" Cargo.toml python/Cargo.toml
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  VERBATIM)
install(FILES "${licenses}" DESTINATION "${SKBUILD_METADATA_DIR}/licenses")
