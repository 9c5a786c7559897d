#include "compiler/emit/wgsl_memory.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include <fmt/format.h>

#include "ir/fail.hpp"
#include "ir/interval.hpp"

namespace tensorc::compiler {
namespace {

using ir::loop::Buffer;

constexpr int bytes_in_word = 4;

/// A buffer as WGSL's array, and the text that reaches lane n of an access `at` an offset.
class WgslArray {
 public:
  WgslArray(const Buffer& buffer, int width)
      : buffer_(buffer),
        is_packed_(buffer.element == DType::u8 && buffer.space != Buffer::Space::local),
        is_split_(size_of(buffer.element) == 8),
        width_(is_packed_  ? bytes_in_word
               : is_split_ ? 1
                           : width) {}

  bool has_plain_elements() const { return !is_packed_ && !is_split_; }

  std::string declaration(int binding) const {
    if (buffer_.space == Buffer::Space::argument) {
      return fmt::format("@group(0) @binding({}) var<storage, {}> {}: array<{}>;\n", binding,
                         buffer_.written ? "read_write" : "read", buffer_.name, element_type());
    }
    return fmt::format("var<{}> {}: array<{}, {}>;\n", buffer_.space == Buffer::Space::shared ? "workgroup" : "private",
                       buffer_.name, element_type(), ir::ceil_div(buffer_.size, width_));
  }

  std::string loaded(int lanes) const {
    if (has_plain_elements() && lanes == width_) return element(0);
    std::vector<std::string> parts;
    for (int n = 0; n < lanes; ++n) parts.push_back(lane(n, lanes));
    return lanes == 1 ? parts[0] : fmt::format("{}({})", wgsl_type({buffer_.element, lanes}), fmt::join(parts, ", "));
  }

  std::vector<std::string> stores(int lanes) const {
    std::vector<std::string> statements;
    if (is_packed_ && lanes < width_) {
      statements.push_back(fmt::format("let shift = {};", shift_of(0, lanes)));
      statements.push_back(fmt::format("atomicAnd(&{}, ~({:#x}u << shift));", element(0), (1 << (8 * lanes)) - 1));
      statements.push_back(fmt::format("atomicOr(&{}, ({}) << shift);", element(0), stored(0, lanes)));
      return statements;
    }
    for (int n = 0; n < lanes; n += width_) {
      statements.push_back(is_packed_ ? fmt::format("atomicStore(&{}, {});", element(n), stored(n, lanes))
                                      : fmt::format("{} = {};", element(n), stored(n, lanes)));
    }
    return statements;
  }

 private:
  std::string element_type() const {
    if (is_packed_) return buffer_.written ? "atomic<u32>" : "u32";
    return wgsl_type({buffer_.element, is_split_ ? 2 : width_});
  }

  /// The array's element that holds lane n.
  std::string element(int n) const {
    const std::string first =
        width_ == 1 ? "at" : fmt::format("(at >> {}u)", std::countr_zero(static_cast<unsigned>(width_)));
    return n < width_ ? fmt::format("{}[{}]", buffer_.name, first)
                      : fmt::format("{}[{} + {}]", buffer_.name, first, n / width_);
  }

  /// Where a byte is in its word.
  std::string shift_of(int n, int lanes) const {
    if (lanes >= width_) return fmt::format("{}u", 8 * (n % width_));
    return n == 0 ? "8u * u32(at & 3)" : fmt::format("8u * u32(at & 3) + {}u", 8 * n);
  }

  std::string lane(int n, int lanes) const {
    if (is_packed_) {
      const std::string word = buffer_.written ? fmt::format("atomicLoad(&{})", element(n)) : element(n);
      return fmt::format("extractBits({}, {}, 8u)", word, shift_of(n, lanes));
    }
    if (is_split_) return element(n) + ".x";
    return width_ == 1 ? element(n) : fmt::format("{}[{}]", element(n), n % width_);
  }

  /// What the lanes of `value` from `first` on put in one of the array's elements.
  std::string stored(int first, int lanes) const {
    if (has_plain_elements() && lanes == width_) return "value";
    std::vector<std::string> parts;
    for (int n = 0; n < std::min(width_, lanes); ++n) {
      const std::string part = lanes == 1 ? "value" : fmt::format("value[{}]", first + n);
      parts.push_back(is_packed_ && n > 0 ? fmt::format("({} << {}u)", part, 8 * n) : part);
    }
    if (is_packed_) return fmt::format("{}", fmt::join(parts, " | "));
    if (is_split_) parts.push_back(buffer_.element == DType::i64 ? parts[0] + " >> 31u" : "0u");
    return parts.size() == 1 ? parts[0] : fmt::format("{}({})", element_type(), fmt::join(parts, ", "));
  }

  const Buffer& buffer_;
  bool is_packed_;
  bool is_split_;
  int width_;  ///< The buffer's elements in one of the array's.
};

std::string_view wgsl_scalar(DType dtype) {
  switch (dtype) {
    case DType::boolean:
    case DType::f16:
    case DType::f32: return name_of(dtype);
    case DType::i32:
    case DType::i64: return "i32";
    case DType::u8:
    case DType::u32:
    case DType::u64: return "u32";
    default: bug("WGSL has no {}", name_of(dtype));
  }
}

}  // namespace

std::string wgsl_type(ir::loop::Type type) {
  const std::string_view scalar = wgsl_scalar(type.element);
  if (type.lanes == 1) return std::string(scalar);
  return type.lanes <= 4 ? fmt::format("vec{}<{}>", type.lanes, scalar)
                         : fmt::format("array<{}, {}>", scalar, type.lanes);
}

std::string WgslMemory::function_name(const Buffer& buffer, const Accessor& accessor) {
  return fmt::format("{}{}_{}{}", accessor.stores ? "store" : "load",
                     accessor.lanes > 1 ? std::to_string(accessor.lanes) : "", buffer.name,
                     accessor.is_masked ? "_if" : "");
}

std::string WgslMemory::note(const c::Location& location, bool stores) {
  const Accessor accessor{stores, location.type.lanes, location.mask.has_value()};
  Usage& usage = usages_[location.buffer.name];
  usage.width = std::min(usage.width, accessor.lanes);
  if (accessor.lanes == 1 && !accessor.is_masked && WgslArray(location.buffer, 1).has_plain_elements()) return "";
  usage.accessors.insert(accessor);
  return function_name(location.buffer, accessor);
}

c::Code WgslMemory::load(const c::Location& from) {
  const std::string name = note(from, false);
  if (name.empty()) return {fmt::format("{}[{}]", from.buffer.name, from.offset.text)};
  return from.mask ? c::call(name, std::array{from.offset, *from.mask}) : c::call(name, from.offset);
}

std::string WgslMemory::store(const c::Location& to, const c::Code& value) {
  const std::string name = note(to, true);
  if (name.empty()) return fmt::format("{}[{}] = {}", to.buffer.name, to.offset.text, value.text);
  std::vector arguments{to.offset, value};
  if (to.mask) arguments.push_back(*to.mask);
  return c::call(name, arguments).text;
}

std::string WgslMemory::function(const Buffer& buffer, const Accessor& accessor, int width) {
  const WgslArray array(buffer, width);
  const std::string type = wgsl_type({buffer.element, accessor.lanes});
  std::vector<std::string> statements =
      accessor.stores ? array.stores(accessor.lanes) : std::vector{"return " + array.loaded(accessor.lanes) + ";"};
  if (accessor.is_masked) {
    statements.insert(statements.begin(),
                      fmt::format("if (!wanted) {{ return{}; }}", accessor.stores ? "" : " " + type + "()"));
  }
  return fmt::format("fn {}(at: i32{}{}){} {{\n  {}\n}}\n\n", function_name(buffer, accessor),
                     accessor.stores ? ", value: " + type : "", accessor.is_masked ? ", wanted: bool" : "",
                     accessor.stores ? "" : " -> " + type, fmt::join(statements, "\n  "));
}

std::string WgslMemory::text(const ir::loop::Kernel& kernel) const {
  std::string declarations;
  std::string functions;
  int binding = 0;
  for (const Buffer& buffer : kernel.buffers) {
    const Usage usage = is_used(buffer) ? usages_.at(buffer.name) : Usage{.width = 1};
    declarations += WgslArray(buffer, usage.width).declaration(binding);
    if (buffer.space == Buffer::Space::argument) ++binding;
    for (const Accessor& accessor : usage.accessors) functions += function(buffer, accessor, usage.width);
  }
  return declarations + "\n" + functions;
}

}  // namespace tensorc::compiler
