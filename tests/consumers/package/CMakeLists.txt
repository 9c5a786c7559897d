cmake_minimum_required(VERSION 3.25)
project(package_consumer LANGUAGES CXX)

find_package(tensorc 0.1 REQUIRED)

add_executable(app main.cpp)
target_link_libraries(app PRIVATE tensorc::tensorc)
