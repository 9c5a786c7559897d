cmake_minimum_required(VERSION 3.25)
project(cpu_host LANGUAGES C)

find_package(tensorc 0.1 REQUIRED)
find_package(BLAS REQUIRED)
find_path(CBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas REQUIRED)

add_executable(app main.c)
target_include_directories(app SYSTEM PRIVATE ${CBLAS_INCLUDE_DIR})
target_link_libraries(app PRIVATE tensorc::tensorc BLAS::BLAS ${CMAKE_DL_LIBS})
