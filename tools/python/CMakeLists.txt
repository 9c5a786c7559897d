# The Python package. It is laid out in <build>/python, ready for PYTHONPATH, and the component `python` is a wheel.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.5 CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/tensorc)

file(GLOB sources CONFIGURE_DEPENDS extension/*.cpp)
nanobind_add_module(tensorc_extension NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN tensorc ${sources})
tensorc_group_by_folder(tensorc_extension)
target_include_directories(tensorc_extension PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tensorc_extension PRIVATE tensorc::tensorc)
set_target_properties(tensorc_extension PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                                   BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH $ORIGIN/lib)
# A RUNPATH would hide the interpreter's own search path. A conda Python would then get the system's libstdc++, which
# is too old for the packages that it imports next.
target_link_options(tensorc_extension PRIVATE LINKER:--disable-new-dtags)
# nanobind's own sources are not ours to keep free of warnings, or of names that clash.
get_directory_property(targets BUILDSYSTEM_TARGETS)
list(REMOVE_ITEM targets tensorc_extension)
foreach(target IN LISTS targets)
  target_compile_options(${target} PRIVATE -w)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
endforeach()

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tensorc tensorc/*.py tensorc/*.pyi
     tensorc/py.typed)
foreach(module IN LISTS modules)
  set(original ${CMAKE_CURRENT_SOURCE_DIR}/tensorc/${module})
  add_custom_command(OUTPUT ${package}/${module} DEPENDS ${original}
                     COMMAND ${CMAKE_COMMAND} -E copy ${original} ${package}/${module} VERBATIM)
  cmake_path(GET module PARENT_PATH folder)
  install(FILES ${original} DESTINATION tensorc/${folder} COMPONENT python EXCLUDE_FROM_ALL)
endforeach()
list(TRANSFORM modules PREPEND ${package}/)

# PyTorch finds its backends in the metadata of installed packages, which for a wheel comes from pyproject.toml.
set(metadata ${PROJECT_BINARY_DIR}/python/tensorc.dist-info)
file(CONFIGURE OUTPUT ${metadata}/METADATA CONTENT "Metadata-Version: 2.1\nName: tensorc\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${metadata}/entry_points.txt CONTENT "[torch_dynamo_backends]\ntensorc = tensorc.torch:backend\n")

add_custom_command(OUTPUT ${package}/ops.pyi DEPENDS write_stubs.py tensorc tensorc_extension ${modules}
                   COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/write_stubs.py
                           ${PROJECT_BINARY_DIR}/python
                   VERBATIM)
add_custom_target(tensorc_python ALL DEPENDS ${package}/ops.pyi)

install(FILES ${package}/ops.pyi DESTINATION tensorc COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS tensorc_extension LIBRARY DESTINATION tensorc COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS tensorc tensorc_cli
        LIBRARY DESTINATION tensorc/lib COMPONENT python EXCLUDE_FROM_ALL
        RUNTIME DESTINATION tensorc/bin COMPONENT python EXCLUDE_FROM_ALL)
tensorc_install_notices(DESTINATION tensorc/licenses COMPONENT python EXCLUDE_FROM_ALL)

# The extension holds nanobind, and the hash table that comes with it.
file(GLOB nanobind_notice ${NB_DIR}/../nanobind-*.dist-info/licenses/LICENSE ${NB_DIR}/../nanobind-*.dist-info/LICENSE)
install(FILES ${nanobind_notice} RENAME nanobind.txt DESTINATION tensorc/licenses COMPONENT python EXCLUDE_FROM_ALL)
file(READ ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h header)
string(REGEX REPLACE "\\*/.*" "*/\n" robin_map_notice "${header}")
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/robin-map.txt "${robin_map_notice}")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/robin-map.txt DESTINATION tensorc/licenses COMPONENT python EXCLUDE_FROM_ALL)
