# Each file is one test. `ctest --verbose` shows what it skips, and why.
find_package(Python REQUIRED COMPONENTS Interpreter)
file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script IN LISTS scripts)
  string(REGEX REPLACE ".*/test_(.*)\\.py" "python_\\1" name ${script})
  add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -B -m pytest -q -rs -p no:cacheprovider ${script})
  # A file that passes nothing and fails nothing shows as skipped.
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped(, [0-9]+ warnings?)? in "
                       ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;TENSORC_SAME_FLAGS=${same_flags}")
endforeach()
set_property(TEST python_webgpu APPEND PROPERTY ENVIRONMENT TENSORC_TESTS=$<TARGET_FILE:tensorc_tests>)
