# Stops pip's build on Debian or Ubuntu, before it looks for a compiler, with the command that installs what is missing.
option(TENSORC_CHECK_PACKAGES "Under pip, require the system packages of tools/packages.sh" ON)
find_program(TENSORC_DPKG_QUERY dpkg-query)
if(NOT TENSORC_CHECK_PACKAGES OR NOT TENSORC_DPKG_QUERY)
  return()
endif()

execute_process(COMMAND bash -c [[source "$0"; missing_packages "${build_packages[@]}"]]
                        ${CMAKE_CURRENT_LIST_DIR}/../packages.sh
                OUTPUT_VARIABLE missing COMMAND_ERROR_IS_FATAL ANY)
separate_arguments(missing UNIX_COMMAND "${missing}")
list(REMOVE_ITEM missing cmake ninja-build)  # pip brings these.

execute_process(COMMAND ${Python_EXECUTABLE} -c [[
import os, sysconfig
if not os.path.exists(sysconfig.get_path("include") + "/Python.h"):
    print(f"python{sysconfig.get_python_version()}-dev", end="")
]] OUTPUT_VARIABLE python_headers)
list(APPEND missing ${python_headers})

if(missing)
  list(JOIN missing " " missing)
  execute_process(COMMAND id -u OUTPUT_VARIABLE user OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(sudo "sudo ")
  if(user EQUAL 0)
    set(sudo "")
  endif()
  message(FATAL_ERROR "Building tensorc needs some system packages. Run this, and then pip again:\n"
                      "  ${sudo}apt-get update && ${sudo}apt-get install --no-install-recommends ${missing}\n"
                      "If you have them from elsewhere, pass -C cmake.define.TENSORC_CHECK_PACKAGES=OFF to pip.")
endif()
