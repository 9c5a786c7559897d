#pragma once

// WGSL has no pointer casts, so a buffer is an array of one type: a vector, if every access to it is that wide.
// It has no bytes either. Four share a u32, and threads change one with atomic operations that leave the others alone.
// A 64-bit integer is two words in memory, and its low word elsewhere.

#include <map>
#include <set>
#include <string>

#include "compiler/emit/c_printer.hpp"

namespace tensorc::compiler {

/// The type of a scalar or a pack, outside memory.
std::string wgsl_type(ir::loop::Type type);

class WgslMemory {
 public:
  c::Code load(const c::Location& from);
  std::string store(const c::Location& to, const c::Code& value);
  bool is_used(const ir::loop::Buffer& buffer) const { return usages_.contains(buffer.name); }

  /// Declares the buffers, with the arguments as the first bindings, and the functions that the accesses call.
  std::string text(const ir::loop::Kernel& kernel) const;

 private:
  struct Accessor {
    bool stores;
    int lanes;
    bool is_masked;

    friend auto operator<=>(const Accessor&, const Accessor&) = default;
  };

  struct Usage {
    int width = 4;  ///< Of the array's elements.
    std::set<Accessor> accessors{};
  };

  /// Notes an access, and returns the function that makes it, or nothing if a subscript does.
  std::string note(const c::Location& location, bool stores);
  static std::string function_name(const ir::loop::Buffer& buffer, const Accessor& accessor);
  static std::string function(const ir::loop::Buffer& buffer, const Accessor& accessor, int width);

  std::map<std::string, Usage> usages_;
};

}  // namespace tensorc::compiler
