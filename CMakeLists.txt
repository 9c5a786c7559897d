cmake_minimum_required(VERSION 3.25)
if(SKBUILD AND CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  include(tools/packaging/check_packages.cmake)
endif()
project(tensorc VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A JIT compiler for tensor expressions that skips what is zero, symmetric or unread")

option(TENSORC_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TENSORC_BUILD_TOOLS "Build the command line" ${PROJECT_IS_TOP_LEVEL})
option(TENSORC_INSTALL "Add the rules that install tensorc" ON)
option(TENSORC_WITH_CUDA "Support NVIDIA GPUs, if the CUDA Toolkit's headers are found" ON)
option(TENSORC_WITH_OPENCL "Support OpenCL devices, if the headers of OpenCL and CLBlast are found" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wpedantic)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC's optimizer raises these falsely inside std::string and std::optional (its bugs 105329 and 80635).
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()

# With paths taken from the build folder, all checkouts that are built in a folder directly inside them share their
# objects. An empty CMAKE_CXX_COMPILER_LAUNCHER turns this off.
find_program(TENSORC_CCACHE ccache)
if(TENSORC_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${TENSORC_CCACHE})
endif()

find_package(fmt 9 REQUIRED)

# With CMAKE_UNITY_BUILD, which the preset and the wheel set, each folder of a target is one translation unit. That
# builds and lints several times faster, but the files of a folder cannot each have a private name that is the same.
function(tensorc_group_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# One layer of the library, from all sources in the current folder. It sees its own headers and those of `USES`.
function(tensorc_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;EXCLUDE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  foreach(pattern IN LISTS layer_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${pattern})
  endforeach()
  add_library(${name} STATIC ${sources})
  tensorc_group_by_folder(${name})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR} include)
  target_link_libraries(${name} PUBLIC ${layer_USES})
endfunction()

add_subdirectory(ir)
add_subdirectory(kernels)
add_subdirectory(compiler)
add_subdirectory(runtime)
if(TENSORC_BUILD_TOOLS OR TENSORC_BUILD_TESTS)
  add_subdirectory(tools)
endif()

if(TENSORC_INSTALL)
  include(runtime/package/install.cmake)
endif()

if(TENSORC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
