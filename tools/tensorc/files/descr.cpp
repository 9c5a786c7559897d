#include "tools/tensorc/files/descr.hpp"

#include <array>

#include "tools/tensorc/elements.hpp"
#include "tools/tensorc/io.hpp"

namespace tensorc::cli {
namespace {

struct Spellings {
  std::string_view code;
  std::string_view others;  ///< Each has a blank on either side.
};

constexpr std::array numpy_spellings{
    Spellings{"b1", " ? bool bool_ bool8 "},
    Spellings{"i1", " b int8 byte "},
    Spellings{"i2", " h int16 short "},
    Spellings{"i4", " i int32 intc "},
    Spellings{"i8", " l q p n int64 int int_ int0 intp long longlong "},
    Spellings{"u1", " B uint8 ubyte "},
    Spellings{"u2", " H uint16 ushort "},
    Spellings{"u4", " I uint32 uintc "},
    Spellings{"u8", " L Q P N uint64 uint uint0 uintp ulong ulonglong "},
    Spellings{"f2", " e float16 half "},
    Spellings{"f4", " f float32 single "},
    Spellings{"f8", " d float64 float float_ double "},
    Spellings{"f16", " g f12 float96 float128 longdouble longfloat "},
    Spellings{"c8", " F complex64 csingle singlecomplex "},
    Spellings{"c16", " D complex128 complex complex_ cdouble cfloat "},
    Spellings{"c32", " G c24 complex192 complex256 clongdouble clongfloat longcomplex "},
    Spellings{"O", " O4 O8 object object_ "},
};

std::string usual_code(std::string_view descr) {
  if (descr.find_first_of("<>|=") == 0) descr.remove_prefix(1);
  std::string code(descr);
  while (code.size() > 2 && code[1] == '0') code.erase(1, 1);  // As in "f04".
  for (const auto& [usual, others] : numpy_spellings) {
    if (others.find(" " + code + " ") != std::string_view::npos && code.find(' ') == std::string::npos)
      return std::string(usual);
  }
  return code;
}

}  // namespace

std::string code_of(DType dtype) {
  return dtype == DType::bf16 ? "V2" : fmt::format("{}{}", static_cast<char>(family_of(dtype)), size_of(dtype));
}

DType dtype_of_descr(std::string_view descr, std::optional<DType> void_type) {
  const std::string code = usual_code(descr);
  if (code == "bfloat16") return DType::bf16;
  if (code == "V2") {
    if (void_type && size_of(*void_type) == 2) return *void_type;
    refuse("it holds two-byte voids: name their type with a prefix, such as 'bf16:'");
  }
  for (int i = 0; i <= static_cast<int>(DType::c128); ++i) {
    if (code == code_of(static_cast<DType>(i))) return static_cast<DType>(i);
  }
  if (code == "O") refuse("it holds pickled Python objects, not numbers");
  if (code == "f16") refuse("it holds long doubles (float128), which tensorc lacks: save it as float64");
  if (code == "c32") refuse("it holds complex long doubles (complex256), which tensorc lacks: save it as complex128");
  refuse("tensorc has no type like NumPy's '{}'", code);
}

}  // namespace tensorc::cli
