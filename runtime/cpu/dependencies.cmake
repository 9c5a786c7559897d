# What the CPU backend links: LLVM's JIT, a thread pool, Highway's sort, and OpenBLAS.
find_package(hwy 1.0.3 CONFIG REQUIRED)
find_path(PTHREADPOOL_INCLUDE_DIR pthreadpool.h REQUIRED)
find_library(PTHREADPOOL_LIBRARY pthreadpool REQUIRED)

# OpenBLAS has one thread count for all of its users, so tensorc links a copy of its own, which exports.map hides.
find_path(CBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas-pthread openblas REQUIRED)
find_library(OPENBLAS_ARCHIVE NAMES libopenblasp.a libopenblas.a PATH_SUFFIXES openblas-pthread REQUIRED)
# The build on OpenMP hangs in a forked child, and needs libgomp to link. That without threads lacks this function.
try_compile(has_pthreads SOURCE_FROM_CONTENT threads.c "int exec_blas(void); int main(void) { return exec_blas(); }"
            LINK_LIBRARIES ${OPENBLAS_ARCHIVE} Threads::Threads m NO_CACHE)
if(NOT has_pthreads)
  set(refused ${OPENBLAS_ARCHIVE})
  unset(OPENBLAS_ARCHIVE CACHE)
  message(FATAL_ERROR "${refused} is not OpenBLAS's build for pthreads. Install libopenblas-pthread-dev, or set "
                      "OPENBLAS_ARCHIVE to such a static library.")
endif()
# See blas.cpp.
target_link_options(tensorc_runtime INTERFACE LINKER:--wrap=openblas_num_threads_env LINKER:--wrap=getenv)

target_include_directories(tensorc_runtime SYSTEM PRIVATE ${CBLAS_INCLUDE_DIR} ${PTHREADPOOL_INCLUDE_DIR})
target_link_libraries(tensorc_runtime PRIVATE tensorc_llvm ${OPENBLAS_ARCHIVE} ${PTHREADPOOL_LIBRARY} Threads::Threads
                                              hwy::hwy_contrib ${CMAKE_DL_LIBS})
set_source_files_properties(cpu/sorting_network.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
