cmake_minimum_required(VERSION 3.25)
project(git_consumer LANGUAGES C CXX)

include(FetchContent)
FetchContent_Declare(tensorc GIT_REPOSITORY ${TENSORC_URL} GIT_TAG main)
FetchContent_MakeAvailable(tensorc)

add_executable(app ../package/main.cpp)
target_link_libraries(app PRIVATE tensorc::tensorc)
