#include "runtime/cpu/routines.hpp"

#include <dlfcn.h>

namespace tensorc::runtime::cpu::routines {

// A library's handle searches it and what it needs. A program has no handle by name, and needs none: it comes first.
void* find_in_own_libraries(const char* name) {
  static void* const self = [] {
    Dl_info file{};
    dladdr(reinterpret_cast<void*>(&find_in_own_libraries), &file);
    void* const library = dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    return library != nullptr ? library : RTLD_DEFAULT;
  }();
  return dlsym(self, name);
}

}  // namespace tensorc::runtime::cpu::routines
