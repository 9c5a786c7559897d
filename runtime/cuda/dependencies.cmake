# Only the Toolkit's headers are used: its libraries are opened at run time, so one binary also serves machines
# without them.
if(TENSORC_WITH_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()

if(TENSORC_WITH_CUDA AND CUDAToolkit_FOUND)
  message(STATUS "CUDA support: on, with the headers of Toolkit ${CUDAToolkit_VERSION}")
  set(cuda_sources backend.cpp blas.cpp capture.cpp device.cpp driver.cpp lapack.cpp library.cpp nvrtc.cpp)
  target_include_directories(tensorc_runtime SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(tensorc_runtime PRIVATE TENSORC_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
  target_link_libraries(tensorc_runtime PRIVATE ${CMAKE_DL_LIBS})
else()
  message(STATUS "CUDA support: off (it needs TENSORC_WITH_CUDA and CUDA Toolkit 12 or newer)")
  set(cuda_sources absent.cpp)
endif()

list(TRANSFORM cuda_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
target_sources(tensorc_runtime PRIVATE ${cuda_sources})
tensorc_group_by_folder(tensorc_runtime)
