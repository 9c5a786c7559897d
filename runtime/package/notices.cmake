# The library holds copies of OpenBLAS and LLVM, whose licences ask that their notices go wherever it does.
find_file(OPENBLAS_NOTICE NAMES copyright LICENSE PATHS /usr/share NO_DEFAULT_PATH
          PATH_SUFFIXES doc/libopenblas-pthread-dev licenses/openblas)
get_directory_property(llvm_major DIRECTORY ${PROJECT_SOURCE_DIR}/compiler DEFINITION LLVM_VERSION_MAJOR)
find_file(LLVM_NOTICE NAMES copyright LICENSE LICENSE.TXT PATHS /usr/share NO_DEFAULT_PATH
          PATH_SUFFIXES doc/llvm-${llvm_major}-dev licenses/llvm licenses/llvm-libs)

# Takes the arguments of `install(FILES)` that follow the files.
function(tensorc_install_notices)
  foreach(library IN ITEMS OPENBLAS LLVM)
    if(${library}_NOTICE)
      file(REAL_PATH ${${library}_NOTICE} notice)
      install(FILES ${notice} RENAME ${library}.txt ${ARGN})
    else()
      message(WARNING "To pass this build on to others, set ${library}_NOTICE to the file with that library's licence.")
    endif()
  endforeach()
endfunction()
