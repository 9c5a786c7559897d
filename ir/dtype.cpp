#include "tensorc/dtype.hpp"

#include <array>

namespace tensorc {
namespace {

struct TypeInfo {
  std::string_view name;
  int bytes;
};

// In the order of DType.
constexpr std::array<TypeInfo, 15> types{{{"bool", 1},
                                          {"i8", 1},
                                          {"i16", 2},
                                          {"i32", 4},
                                          {"i64", 8},
                                          {"u8", 1},
                                          {"u16", 2},
                                          {"u32", 4},
                                          {"u64", 8},
                                          {"f16", 2},
                                          {"bf16", 2},
                                          {"f32", 4},
                                          {"f64", 8},
                                          {"c64", 8},
                                          {"c128", 16}}};

}  // namespace

int size_of(DType dtype) { return types.at(static_cast<std::size_t>(dtype)).bytes; }

std::string_view name_of(DType dtype) { return types.at(static_cast<std::size_t>(dtype)).name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (std::size_t n = 0; n < types.size(); ++n) {
    if (types[n].name == name) return static_cast<DType>(n);
  }
  return std::nullopt;
}

}  // namespace tensorc
