find_package(doctest 2.4 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER sources EXCLUDE REGEX "^(consumers|fuzz)/")
get_target_property(has_opencl tensorc_runtime HAS_OPENCL)
if(NOT has_opencl)
  list(REMOVE_ITEM sources runtime/opencl_test.cpp)
endif()
if(CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
  list(REMOVE_ITEM sources runtime/call_cost_test.cpp) # It replaces `operator new`, as the sanitizer does.
endif()
add_executable(tensorc_tests ${sources})
tensorc_group_by_folder(tensorc_tests)
target_link_libraries(tensorc_tests PRIVATE tensorc_runtime doctest::doctest)
# Both keep the build short.
target_compile_definitions(tensorc_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_compile_options(tensorc_tests PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)

set(suites ir kernels compiler runtime gpu opencl)
foreach(suite IN LISTS suites)
  add_test(NAME ${suite} COMMAND tensorc_tests --test-suite=${suite} --no-colors)
endforeach()
set(nothing_ran "assertions: +0 [^\n]*\n[^\n]*Status: SUCCESS")
set_tests_properties(ir kernels compiler runtime PROPERTIES FAIL_REGULAR_EXPRESSION ${nothing_ran})
set_tests_properties(gpu PROPERTIES SKIP_REGULAR_EXPRESSION ${nothing_ran})

# OpenCL is never skipped for want of a driver, since PoCL runs anywhere.
add_test(NAME opencl_random COMMAND tensorc_tests "--test-case=random programs agree*" --no-colors)
set_tests_properties(opencl_random PROPERTIES ENVIRONMENT "TENSORC_TEST_EXECUTOR=opencl;TENSORC_TEST_PROGRAMS=12")
set_tests_properties(opencl opencl_random PROPERTIES FAIL_REGULAR_EXPRESSION ${nothing_ran})
if(NOT TENSORC_WITH_OPENCL)
  set_tests_properties(opencl opencl_random PROPERTIES DISABLED ON)
endif()

# A case outside these suites would never run.
list(JOIN suites "," any_suite)
add_test(NAME all_cases_have_a_suite COMMAND tensorc_tests --test-suite-exclude=${any_suite} --count --no-colors)
set_tests_properties(all_cases_have_a_suite PROPERTIES PASS_REGULAR_EXPRESSION "filters: 0\n")

# For tests that build tensorc again: with `cmake -C` of this file, in a folder directly inside their copy of the
# sources, they find this build's objects in ccache.
set(same_flags ${PROJECT_BINARY_DIR}/same_flags.cmake)
string(TOUPPER "${CMAKE_BUILD_TYPE}" config)
set(settings "")
foreach(name IN ITEMS CMAKE_BUILD_TYPE CMAKE_C_COMPILER CMAKE_CXX_COMPILER CMAKE_CXX_FLAGS CMAKE_CXX_FLAGS_${config}
                      CMAKE_COMPILE_WARNING_AS_ERROR CMAKE_UNITY_BUILD TENSORC_WITH_CUDA TENSORC_WITH_OPENCL)
  string(APPEND settings "set(${name} [[${${name}}]] CACHE STRING \"\")\n")
endforeach()
file(WRITE ${same_flags} "${settings}")

# The command line is compared with NumPy. Debian installs that for /usr/bin/python3, which may not be first on PATH.
find_program(TENSORC_TEST_PYTHON python3 HINTS /usr/bin DOC "A Python with NumPy, SciPy and pytest" REQUIRED)
file(GLOB scripts CONFIGURE_DEPENDS tools/test_*.py)
foreach(script IN LISTS scripts)
  string(REGEX REPLACE ".*/test_(.*)\\.py" "cli_\\1" name ${script})
  add_test(NAME ${name} COMMAND ${TENSORC_TEST_PYTHON} -B -m pytest -q -p no:cacheprovider ${script})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT TENSORC_CLI=$<TARGET_FILE:tensorc_cli>)
endforeach()

# These install this build, and use it from outside the checkout. `ctest --verbose` shows what they skip, and why.
foreach(name IN ITEMS install headers released export docs git)
  add_test(NAME consumer_${name} COMMAND ${TENSORC_TEST_PYTHON} -B -m pytest -q -rs -p no:cacheprovider
                                         ${CMAKE_CURRENT_SOURCE_DIR}/consumers/test_${name}.py)
  set_tests_properties(consumer_${name} PROPERTIES ENVIRONMENT TENSORC_BUILD=${PROJECT_BINARY_DIR})
endforeach()

# The Rust crate's tests, with those of its documentation, on this build's library.
add_test(NAME rust COMMAND cargo test --locked --offline WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools/rust)
set(rust_environment CARGO_TARGET_DIR=${PROJECT_BINARY_DIR}/rust TENSORC_LIB_DIR=$<TARGET_FILE_DIR:tensorc>)
set_tests_properties(rust PROPERTIES ENVIRONMENT "${rust_environment};TENSORC_CACHE_DIR=")
if(CMAKE_CXX_FLAGS MATCHES "sanitize=")
  set_tests_properties(rust PROPERTIES DISABLED ON) # A sanitizer's runtime cannot be loaded late.
endif()

add_subdirectory(fuzz)
if(TENSORC_BUILD_PYTHON)
  add_subdirectory(python)
endif()
