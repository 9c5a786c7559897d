#include <algorithm>
#include <cmath>
#include <complex>
#include <string>
#include <vector>

#include <fmt/compile.h>

#include "tools/tensorc/cores.hpp"
#include "tools/tensorc/elements.hpp"
#include "tools/tensorc/files/output.hpp"
#include "tools/tensorc/files/table.hpp"

namespace tensorc::cli {
namespace {

/// That of a c128, with its delimiter.
constexpr std::size_t longest_cell = 56;

char* spell_cell(char* at, std::integral auto value) { return fmt::format_to(at, FMT_COMPILE("{}"), value); }

char* spell_cell(char* at, std::floating_point auto value) {
  char* end = fmt::format_to(at, FMT_COMPILE("{}"), std::isnan(value) ? std::abs(value) : value);
  // Other readers take a column without points for integers, and lose the sign of zero.
  if (std::trunc(value) != value || std::abs(value) >= 1e16 || std::find(at, end, 'e') != end) return end;
  return std::copy_n(".0", 2, end);
}

template <class Real>
char* spell_cell(char* at, std::complex<Real> value) {
  *at++ = '(';
  at = spell_cell(at, value.real());
  if (!std::signbit(value.imag()) || std::isnan(value.imag())) *at++ = '+';
  return std::copy_n("j)", 2, spell_cell(at, value.imag()));
}

/// The text of some elements.
struct Stretch {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::string room;
  std::size_t used = 0;
};

void spell_stretch(const Tensor& tensor, Stretch& stretch) {
  const std::size_t width = tensor.rank() == 2 ? tensor.shape()[1] : 1;
  stretch.room.resize((stretch.end - stretch.begin) * longest_cell);
  char* at = stretch.room.data();
  with_element_type(tensor.dtype(), [&]<class Element>(Element) {
    const auto* elements = static_cast<const Element*>(tensor.data());
    for (std::size_t n = stretch.begin, column = n % width; n < stretch.end; ++n) {
      at = spell_cell(at, elements[n]);
      column = column + 1 == width ? 0 : column + 1;
      *at++ = column == 0 ? '\n' : ',';
    }
  });
  stretch.used = at - stretch.room.data();
}

}  // namespace

void write_csv(const std::string& path, const Tensor& tensor) {
  constexpr std::size_t longest_stretch = 1 << 16;
  const bool is_half = tensor.dtype() == DType::f16 || tensor.dtype() == DType::bf16;
  const Tensor plain = is_half ? convert(tensor, DType::f32) : tensor;
  const std::size_t size = plain.size();
  Output output(path);
  std::vector<Stretch> stretches;
  for (std::size_t done = 0; done < size;) {
    stretches.resize(std::min<std::size_t>(internal::cpu_threads(), (size - done - 1) / longest_stretch + 1));
    for (Stretch& stretch : stretches) {
      stretch.begin = done;
      stretch.end = done = std::min(done + longest_stretch, size);
    }
    for_each_on_all_cores(stretches, [&](Stretch& stretch) { spell_stretch(plain, stretch); });
    for (const Stretch& stretch : stretches) output.write({stretch.room.data(), stretch.used});
  }
  output.publish();
}

}  // namespace tensorc::cli
