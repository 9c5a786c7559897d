find_package(Threads REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

tensorc_layer(tensorc_runtime USES tensorc_compiler Threads::Threads EXCLUDE "/runtime/(cuda|opencl)/[^/]*$")
target_include_directories(tensorc_runtime SYSTEM PUBLIC ${DLPACK_INCLUDE_DIR})
# The disk cache tells builds apart by their ID. The rest drops the parts of LLVM, and their libraries, that go unused.
target_link_options(tensorc_runtime INTERFACE LINKER:--build-id=sha1 LINKER:--as-needed LINKER:--gc-sections)

# Adds the sources of a kind of device, or if it is not `supported`, only the absent.cpp that stands in for them.
function(tensorc_optional_backend folder supported)
  set(sources ${folder}/absent.cpp)
  if(supported)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    list(FILTER sources EXCLUDE REGEX "/absent.cpp$")
  endif()
  target_sources(tensorc_runtime PRIVATE ${sources})
  tensorc_group_by_folder(tensorc_runtime)
endfunction()

include(cpu/dependencies.cmake)
include(cuda/dependencies.cmake)
include(opencl/dependencies.cmake)
include(package/notices.cmake)
set_property(SOURCE version.cpp APPEND PROPERTY COMPILE_DEFINITIONS TENSORC_VERSION="${PROJECT_VERSION}")

# The library that users link: every object of the four layers, with only the public headers and symbols showing.
add_library(tensorc SHARED)
add_library(tensorc::tensorc ALIAS tensorc)
foreach(layer IN ITEMS ir kernels compiler runtime)
  target_sources(tensorc PRIVATE $<TARGET_OBJECTS:tensorc_${layer}>)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${layer}/include)
    target_include_directories(tensorc INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${layer}/include>)
  endif()
endforeach()
target_include_directories(tensorc SYSTEM INTERFACE $<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}>)
target_link_libraries(tensorc PRIVATE tensorc_runtime)  # For the libraries that the layers need.
target_compile_features(tensorc INTERFACE cxx_std_20)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/package/exports.map)
# Never unloaded: it owns threads and code that outlive any caller.
target_link_options(tensorc PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(tensorc PROPERTIES LINK_DEPENDS ${exports} VERSION ${PROJECT_VERSION}
                                         SOVERSION ${PROJECT_VERSION_MAJOR})
