cmake_minimum_required(VERSION 3.25)
project(c_consumer LANGUAGES C)

find_package(tensorc 0.1 REQUIRED)

add_executable(app main.c)
target_link_libraries(app PRIVATE tensorc::tensorc)
