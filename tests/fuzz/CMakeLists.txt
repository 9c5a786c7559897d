# Every build compiles the entry, so that it keeps up with the code. Only one that is instrumented for it can link it.
add_library(tensorc_fuzz_entry OBJECT fuzz.cpp)
target_link_libraries(tensorc_fuzz_entry PRIVATE tensorc_runtime)

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(tensorc_fuzz)
  target_link_libraries(tensorc_fuzz PRIVATE tensorc_fuzz_entry tensorc_cli_parts tensorc_runtime)
  target_link_options(tensorc_fuzz PRIVATE -fsanitize=fuzzer)
endif()
