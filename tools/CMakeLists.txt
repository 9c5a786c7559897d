find_package(CLI11 2 REQUIRED)
find_package(FastFloat REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(Threads REQUIRED)
# Debian's CMake package for libzip fails unless its command-line tools are installed too.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
find_library(LIBCSV_LIBRARY csv REQUIRED)
find_path(LIBCSV_INCLUDE_DIR csv.h REQUIRED)

# All of the command line but its entry, which the fuzzer replaces.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} tensorc/*.cpp)
list(REMOVE_ITEM sources tensorc/main.cpp)
add_library(tensorc_cli_parts OBJECT ${sources})
tensorc_group_by_folder(tensorc_cli_parts)
target_include_directories(tensorc_cli_parts PUBLIC ${PROJECT_SOURCE_DIR}
                                                    $<TARGET_PROPERTY:tensorc,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(tensorc_cli_parts PUBLIC CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json PkgConfig::libzip
                                               Threads::Threads FastFloat::fast_float ${LIBCSV_LIBRARY})
target_include_directories(tensorc_cli_parts SYSTEM PRIVATE ${LIBCSV_INCLUDE_DIR})

add_executable(tensorc_cli tensorc/main.cpp)
set_target_properties(tensorc_cli PROPERTIES OUTPUT_NAME tensorc)
target_link_libraries(tensorc_cli PRIVATE tensorc_cli_parts tensorc::tensorc)

# Parsing arguments takes microseconds to run, and a minute to optimize.
set_source_files_properties(tensorc/arguments.cpp PROPERTIES COMPILE_OPTIONS -O0)

option(TENSORC_BUILD_PYTHON "Build the Python package, for the Python_EXECUTABLE that has nanobind" OFF)
if(TENSORC_BUILD_PYTHON)
  add_subdirectory(python)
endif()

add_executable(tensorc_latency EXCLUDE_FROM_ALL bench/latency.cpp)
target_link_libraries(tensorc_latency PRIVATE tensorc::tensorc fmt::fmt)
add_executable(tensorc_embedding EXCLUDE_FROM_ALL bench/embedding.cpp)
target_link_libraries(tensorc_embedding PRIVATE tensorc::tensorc fmt::fmt)
add_executable(tensorc_rates EXCLUDE_FROM_ALL bench/rates.cpp)
target_link_libraries(tensorc_rates PRIVATE tensorc::tensorc fmt::fmt)
add_executable(tensorc_call_forms EXCLUDE_FROM_ALL bench/call_forms.cpp)
target_link_libraries(tensorc_call_forms PRIVATE tensorc::tensorc fmt::fmt)
