#include "tests/support/simulate_plan.hpp"

#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstdlib>
#include <limits>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/fail.hpp"
#include "ir/loop/simulate.hpp"
#include "ir/loop/verify.hpp"
#include "ir/tensor/reference_routines.hpp"
#include "ir/types.hpp"
#include "tests/support/host_array.hpp"

namespace tensorc::testing {
namespace {

using compiler::Address;
using compiler::Gemm;
using compiler::Matrix;
using Complex = std::complex<double>;

void require(bool holds, std::string_view what) {
  if (!holds) bug("{}", what);
}

bool is_count(std::int64_t n) { return n >= 1 && n <= std::numeric_limits<std::int32_t>::max(); }

void check_rows(const Matrix& matrix, std::int64_t rows, std::int64_t columns) {
  require(is_count(matrix.leading) && matrix.leading >= (matrix.form == Matrix::Form::plain ? columns : rows),
          "a leading dimension is out of range");
}

/// An input, an output or the workspace.
class Region {
 public:
  Region(const ir::HostView& view, bool is_writable)
      : data_(static_cast<std::byte*>(view.data)),
        range_(byte_range(view.descriptor)),
        states_(range_.size(), State::forbidden) {
    if (!is_writable) return;
    for (const std::int64_t offset : byte_offsets(view.descriptor)) {
      std::fill_n(&states_[offset - range_.lo], size_of(view.descriptor.dtype()), State::unwritten);
    }
  }

  ir::loop::SimulatedArgument from(std::int64_t offset) const {
    return {data_ + offset, {range_.lo - offset, range_.hi - offset}};
  }
  bool holds(const std::byte* address) const {
    return address >= data_ + range_.lo.example() && address <= data_ + range_.hi.example();
  }
  bool is_complete() const { return std::ranges::count(states_, State::unwritten) == 0; }

  void note_write(const std::byte* address, std::int64_t bytes) {
    for (State& state : std::span(states_).subspan(address - data_ - range_.lo, bytes)) {
      require(state != State::forbidden, "it writes to an input, or between an output's elements");
      state = State::written;
    }
  }

 private:
  enum class State : std::uint8_t { forbidden, unwritten, written };

  std::byte* data_;
  ir::Interval range_;
  std::vector<State> states_;  ///< Of each byte.
};

class PlanSimulator {
 public:
  PlanSimulator(const compiler::Plan& plan, const compiler::Target& target, std::span<const ir::HostView> inputs,
                std::span<const ir::HostView> outputs)
      : plan_(plan),
        target_(target),
        workspace_(Descriptor(DType::u8, {plan.workspace_bytes}, {}, compiler::workspace_alignment)) {
    regions_.emplace_back(workspace_.view(), true);
    for (const ir::HostView& output : outputs) regions_.emplace_back(output, true);
    for (const ir::HostView& input : inputs) regions_.emplace_back(input, false);
  }

  void run() {
    for (const ir::loop::Kernel& kernel : plan_.kernels) ir::loop::verify(kernel);
    for (std::size_t n = 0; n < plan_.steps.size(); ++n) {
      try {
        std::visit([this](const auto& action) { take(action); }, plan_.steps[n].action);
      } catch (const Error& error) {
        throw Error(fmt::format("{}, in step {} ({})", error.what(), n, plan_.steps[n].name), error.kind());
      }
    }
    for (std::size_t n = 0; n < plan_.outputs.size(); ++n) {
      if (!regions_[1 + n].is_complete()) bug("some elements of output {} are never written", n);
    }
  }

 private:
  Region& region_of(const Address& address) {
    if (address.base == Address::Base::workspace) return regions_[0];
    const bool is_input = address.base == Address::Base::input;
    require(address.position >= 0 && address.position < std::ssize(is_input ? plan_.inputs : plan_.outputs),
            "it names no tensor");
    return regions_[1 + (is_input ? plan_.outputs.size() : 0) + address.position];
  }

  std::byte* touch(const Address& address, std::int64_t offset, std::int64_t bytes, bool is_write) {
    Region& region = region_of(address);
    const auto [data, reach] = region.from(address.offset + offset);
    require(reach.contains({0, bytes - 1}), "it leaves its tensor");
    if (is_write) region.note_write(data, bytes);
    return data;
  }

  void take(const compiler::Fill& fill) {
    std::fill_n(touch(fill.address, 0, fill.bytes, true), fill.bytes, std::byte{0});
  }

  void take(const compiler::Check& check) {
    std::int32_t fault = 0;
    std::memcpy(&fault, touch(check.address, 0, sizeof fault, false), sizeof fault);
    if (fault != 0) fail("{}", check.message_for(fault));
  }

  void take(const compiler::Launch& launch) {
    require(is_count(launch.blocks), "its number of blocks is out of range");
    const ir::loop::Kernel& kernel = plan_.kernels.at(launch.kernel);
    require(kernel.threads <= target_.most_threads, "its blocks have too many threads");
    for (const ir::loop::Value& value : kernel.values) {
      require(value.opcode != ir::loop::Opcode::exchange || target_.has_subgroups, "the target has no subgroups");
    }
    std::vector<ir::loop::SimulatedArgument> arguments;
    for (const Address& address : launch.arguments) arguments.push_back(region_of(address).from(address.offset));
    ir::loop::simulate(kernel, arguments, launch.sizes, launch.blocks,
                       [&](const std::byte* address, int bytes, bool is_write) {
                         if (!is_write) return;
                         std::ranges::find_if(regions_, [&](const Region& region) {
                           return region.holds(address);
                         })->note_write(address, bytes);
                       });
  }

  void check(const Gemm& call) const {
    require(target_.has_blas_for(call.dtype), "it calls a library that the target lacks");
    require(ir::is_inexact(call.dtype) && (target_.is_gpu() || !ir::is_half(call.dtype)), "gemm lacks its type");
    require(is_count(call.m) && is_count(call.n) && is_count(call.k), "an extent is out of range");
    require(!call.scales || target_.blas_reads_scales, "the library cannot read its scales");
    require(!call.widens || (target_.blas_widens && ir::is_half(call.dtype)), "the library cannot widen this");
    require(call.c.form == Matrix::Form::plain, "c is not plain");
    require(ir::is_complex(call.dtype) || (call.alpha.imag() == 0 && call.beta.imag() == 0),
            "a real gemm has a complex scale");
    const auto is_whole = [](const Matrix& matrix) { return matrix.part == Matrix::Part::whole; };
    const auto is_plain = [](const Matrix& matrix) { return matrix.form == Matrix::Form::plain; };
    require(is_whole(call.a) || (is_whole(call.b) && is_plain(call.b) && call.m == call.k && call.beta == 0.0),
            "trmm does not fit a");
    require(is_whole(call.b) || (is_plain(call.a) && call.n == call.k && call.beta == 0.0), "trmm does not fit b");
    require(is_whole(call.c) ||
                (call.a.address == call.b.address && is_plain(call.a) != is_plain(call.b) && call.m == call.n),
            "syrk does not fit");
    check_rows(call.a, call.m, call.k);
    check_rows(call.b, call.k, call.n);
    check_rows(call.c, call.m, call.n);
    for (const compiler::BatchAxis& axis : call.batch) {
      require(is_count(axis.count) && axis.a >= 0 && axis.b >= 0 && axis.c >= (axis.count > 1 ? 1 : 0),
              "a batch axis is out of range");
    }
  }

  std::byte* element(DType dtype, const Matrix& matrix, std::int64_t offset, bool is_write) {
    const int size = size_of(dtype);
    std::byte* const address = touch(matrix.address, offset * size, size, is_write);
    require(!target_.is_gpu() || reinterpret_cast<std::uintptr_t>(address) % size == 0,
            "cuBLAS needs whole elements aligned");
    return address;
  }

  static bool is_in_part(const Matrix& matrix, std::int64_t i, std::int64_t j) {
    return matrix.part == Matrix::Part::whole || (matrix.part == Matrix::Part::lower ? j <= i : i <= j);
  }

  static std::int64_t offset_in(const Matrix& matrix, std::int64_t i, std::int64_t j) {
    return matrix.form == Matrix::Form::plain ? i * matrix.leading + j : j * matrix.leading + i;
  }

  /// A matrix in row-major order, with its form applied.
  std::vector<Complex> unpack(DType dtype, const Matrix& matrix, std::int64_t start, std::int64_t rows,
                              std::int64_t columns) {
    std::vector<Complex> elements;
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t j = 0; j < columns; ++j) {
        if (!is_in_part(matrix, i, j)) {
          elements.emplace_back();
          continue;
        }
        const Complex z =
            ir::as_complex(ir::read_element(dtype, element(dtype, matrix, start + offset_in(matrix, i, j), false)));
        elements.push_back(matrix.form == Matrix::Form::adjoint ? std::conj(z) : z);
      }
    }
    return elements;
  }

  /// Takes the batch axes from `depth` on, with the operands starting at the offsets in `start`.
  void multiply(const Gemm& call, std::size_t depth, compiler::BatchAxis start) {
    if (depth < call.batch.size()) {
      const compiler::BatchAxis& axis = call.batch[depth];
      for (std::int64_t n = 0; n < axis.count; ++n) {
        multiply(call, depth + 1, {1, start.a + n * axis.a, start.b + n * axis.b, start.c + n * axis.c});
      }
      return;
    }
    const auto times = [&](Complex x, Complex y) {
      return ir::is_complex(call.dtype) ? x * y : Complex(x.real() * y.real());
    };
    const std::vector<Complex> a = unpack(call.dtype, call.a, start.a, call.m, call.k);
    const std::vector<Complex> b = unpack(call.dtype, call.b, start.b, call.k, call.n);
    for (std::int64_t i = 0; i < call.m; ++i) {
      for (std::int64_t j = 0; j < call.n; ++j) {
        if (!is_in_part(call.c, i, j)) continue;
        Complex sum = 0;
        for (std::int64_t k = 0; k < call.k; ++k) sum += times(a[i * call.k + k], b[k * call.n + j]);
        std::byte* const c = element(call.result_type(), call.c, start.c + i * call.c.leading + j, true);
        sum = call.alpha == 0.0 ? 0 : times(call.alpha, sum);  // As BLAS does, this loses NaN in a and b.
        if (call.beta != 0.0) sum += times(call.beta, ir::as_complex(ir::read_element(call.result_type(), c)));
        ir::write_element(call.result_type(), c, sum);
      }
    }
  }

  void take(Gemm call) {
    check(call);
    if (call.scales) {
      const DType dtype = ir::compute_type(call.dtype);
      const std::byte* const scales = touch(*call.scales, 0, std::int64_t{2} * size_of(dtype), false);
      call.alpha = ir::as_complex(ir::read_element(dtype, scales));
      call.beta = ir::as_complex(ir::read_element(dtype, scales + size_of(dtype)));
    }
    multiply(call, 0, {});
  }

  /// What a library need not write, or may use for itself, is left as NaN.
  void take(const compiler::LibraryCall& call) {
    using enum ir::Routine;
    require(target_.has_lapack, "it calls a library that the target lacks");
    const bool solves = call.routine == solve_triangular;
    const bool takes_any_form = solves || call.routine == cholesky;
    require((call.c.part == Matrix::Part::lower) == (call.routine == cholesky) &&
                (call.a.part != Matrix::Part::whole) == solves &&
                (call.c.form == Matrix::Form::transposed || (takes_any_form && call.c.form == Matrix::Form::plain)) &&
                (call.a.form != Matrix::Form::adjoint || call.c.form == Matrix::Form::plain),
            "the call does not fit");
    check_rows(call.c, call.m, call.n);
    if (solves) check_rows(call.a, call.m, call.m);
    ir::Call meaning{call.routine, {{call.m, call.n}}, {call.a.part == Matrix::Part::lower, call.unit}};
    if (solves) meaning.operands.insert(meaning.operands.begin(), {call.m, call.m});
    for (std::int64_t member = 0; member < count_of(call.batch); ++member) {
      const compiler::BatchAxis start = member_of(call.batch, member);
      std::vector<ir::Numbers> operands;
      const auto read = [&](const Matrix& matrix, std::int64_t first, std::int64_t columns) {
        const std::vector<Complex> elements = unpack(call.dtype, matrix, first, call.m, columns);
        operands.emplace_back(elements.begin(), elements.end());
      };
      if (solves) read(call.a, start.a, call.m);
      if (ir::is_sort(call.routine)) {
        ir::Numbers& keys = operands.emplace_back();
        for (std::int64_t at = 0; at < call.n; ++at)
          keys.push_back(ir::read_element(call.dtype, element(call.dtype, call.c, start.c + at, false)));
      } else {
        read(call.c, start.c, call.n);
      }
      const std::vector<ir::Numbers> results = ir::results_of(meaning, operands, call.dtype);
      for (int n = 0, further = 0; n < std::ssize(results); ++n) {
        const std::array places{std::pair(call.c, start.c), std::pair(call.a, start.a), std::pair(call.b, start.b)};
        const int place = n == ir::info_of(call.routine).in_place ? 0 : ++further;
        const auto& [matrix, first] = places.at(place);
        const Shape shape = ir::item_shape_of(meaning, n);
        const DType dtype = ir::result_type_of(meaning, n, call.dtype);
        for (std::int64_t at = 0; at < std::ssize(results[n]); ++at) {
          const auto [i, j] = std::div(at, call.n);
          const bool is_spoiled = (call.routine == cholesky && j > i) || (call.routine == qr && place == 1 && j < i) ||
                                  (!call.has_vectors && place != 1);
          ir::write_element(dtype,
                            element(dtype, matrix, first + (shape.size() == 2 ? offset_in(matrix, i, j) : at), true),
                            is_spoiled ? std::numeric_limits<double>::quiet_NaN() : results[n][at]);
        }
      }
    }
  }

  const compiler::Plan& plan_;
  const compiler::Target& target_;
  HostArray workspace_;
  std::vector<Region> regions_;  ///< The workspace, the outputs, then the inputs.
};

}  // namespace

void simulate(const compiler::Plan& plan, const compiler::Target& target, std::span<const ir::HostView> inputs,
              std::span<const ir::HostView> outputs) {
  PlanSimulator(plan, target, inputs, outputs).run();
}

}  // namespace tensorc::testing
