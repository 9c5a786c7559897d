# Only the Toolkit's headers are used: its libraries are opened at run time, so one binary also serves machines
# without them.
if(TENSORC_WITH_CUDA AND TENSORC_CUDA_FROM_WHEELS)
  # Only Python knows where pip has put the build's requirements.
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
                  OUTPUT_VARIABLE wheel_folders COMMAND_ERROR_IS_FATAL ANY)
  find_path(CUDAToolkit_INCLUDE_DIRS cudaTypedefs.h PATHS ${wheel_folders} PATH_SUFFIXES cu13/include
            NO_DEFAULT_PATH NO_CACHE REQUIRED)
  set(CUDAToolkit_FOUND ON)
  set(CUDAToolkit_VERSION 13)
  set(CUDAToolkit_LIBRARY_DIR /usr/local/cuda/lib64)
elseif(TENSORC_WITH_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()

if(TENSORC_WITH_CUDA AND CUDAToolkit_FOUND)
  message(STATUS "CUDA support: on, with the headers of Toolkit ${CUDAToolkit_VERSION}")
  tensorc_optional_backend(cuda ON)
  target_include_directories(tensorc_runtime SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(tensorc_runtime PRIVATE TENSORC_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
  target_link_libraries(tensorc_runtime PRIVATE ${CMAKE_DL_LIBS})
else()
  message(STATUS "CUDA support: off (it needs TENSORC_WITH_CUDA and CUDA Toolkit 12 or newer)")
  tensorc_optional_backend(cuda OFF)
endif()
