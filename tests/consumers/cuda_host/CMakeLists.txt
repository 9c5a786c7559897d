cmake_minimum_required(VERSION 3.25)
project(cuda_host LANGUAGES CXX)

find_package(tensorc 0.1 REQUIRED)
find_package(CUDAToolkit REQUIRED)

add_executable(app main.cpp)
target_link_libraries(app PRIVATE tensorc::tensorc CUDA::cuda_driver)
