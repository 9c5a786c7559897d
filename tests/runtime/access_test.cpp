// Views of the caller's memory, elements, subscripts and printing.

#include <array>
#include <complex>
#include <limits>
#include <span>
#include <sstream>

#include <fmt/format.h>

#include "tests/runtime/devices.hpp"

using namespace tensorc;
using namespace tensorc::test;

TEST_SUITE("runtime") {
  TEST_CASE("a view checks the type and the length of what it is given") {
    std::array<double, 4> values{1, 2, 3, 4};
    check_fault("f32 cannot view elements of f64", [&] { Tensor::view(values.data(), {DType::f32, {4}}); });
    check_fault("i64 cannot view elements of f64", [&] { Tensor::view(values, {DType::i64, {4}}); });
    check_fault("leaves the 4 elements", [&] { Tensor::view(values, {2, 3}); });
    check_fault("leaves the 4 elements", [&] { Tensor::view(values, {DType::f64, {2}, {-1}}); });
    CHECK(Tensor::view(values.data(), {DType::c128, {2}})(1).as<std::complex<double>>() == std::complex(3.0, 4.0));
    CHECK(Tensor::view(std::span(values).last(2)).to_vector<double>() == std::vector<double>{3, 4});
    CHECK(Tensor::view(values.data(), {2, 2})(1, 0) == 3);
    std::uint16_t one = 0x3c00;
    CHECK(Tensor::view(&one, {DType::f16, {}}).item() == 1);
  }

  TEST_CASE("nothing writes to a view of const data") {
    static constexpr std::array<float, 4> values{1, 2, 3, 4};
    const Tensor fixed = Tensor::view(values, {2, 2});
    const Tensor other = fixed * 2;
    CHECK(fixed.is_read_only());
    CHECK_FALSE(other.is_read_only());
    const BlockSparse blocks({{2}, {2}}, {{{0, 0}, fixed}});
    for (const Tensor& target : {fixed, fixed.mT(), fixed.to(Device::cpu()), blocks.tensor(), blocks.block(0).values}) {
      check_fault("views const data", [&] { compile("A + 1").call_into({other}, {target}); });
      check_fault("views const data", [&] { other.copy_to(target); });
      check_fault("views const data", [&] { target += 1; });
    }
    check_fault("views const data", [&] { fixed(0, 0) = 5; });
  }

  TEST_CASE("an element is read and written on every device") {
    on_every_device([](Device device) {
      const Tensor a = counting({2, 3}, device);
      const float x = a(0, 1);
      CHECK(x * a.mT()(-1, 1) == 12);
      a(0, 0) = 0.5;
      a(0, 1) = a(1, 2);
      a(0, 2) *= a(1, 0);
      CHECK(floats(a) == Floats{0.5, 6, 12, 4, 5, 6});
      check_fault("index 3 is out of range for axis 1 of f32[2,3]", [&] { a(0, 3); });
      check_fault("out of range", [&] { a(std::size_t{0} - 1, 0); });
      check_fault("takes 2 indices, but got 1", [&] { a(0); });
    });
  }

  TEST_CASE("an element loses nothing in silence") {
    constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
    const Tensor n = Tensor::from_values<std::int64_t>({most}, {1});
    n(0) -= 2;
    CHECK(static_cast<std::int64_t>(n(0)) == most - 2);
    check_fault("does not fit in f64", [&] { n.item(); });
    check_fault("does not fit in i32", [&] { n.item<int>(); });
    check_fault("does not fit in i64", [&] { n(0) += 3; });
    check_fault("does not fit in i64", [&] { n(0) = std::numeric_limits<double>::quiet_NaN(); });
    check_fault("does not fit in f32", [] { counting({1}, {})(0) = std::complex(0.0, 1.0); });
  }

  TEST_CASE("a tensor's subscripts give what an Expr's do") {
    const Tensor a = counting({3, 4}, Device::cpu());
    const std::vector<std::optional<Size>> limits{std::nullopt, -9, -4, -1, 0, 2, 4, 9};
    for (const std::int64_t step : {-5, -2, -1, 1, 3}) {
      for (const std::optional<Size>& start : limits) {
        for (const std::optional<Size>& stop : limits) {
          const auto pick = [&](const auto& x) { return x[{NewAxis{}, -2, Ellipsis{}, Slice{start, stop, step}}]; };
          const Tensor expected = jit([&](const Expr& x) { return pick(x); }).interpret({a}).at(0);
          CHECK(pick(a).shape() == expected.shape());
          CHECK(to_string(pick(a)) == to_string(expected));
        }
      }
    }
    CHECK(a[Slice{1}].data() == a[1].data());
    CHECK(floats(a[{Slice{1}, Tensor::from_values<int>({3, 0}, {2})}]) == Floats{8, 5, 12, 9});
    check_fault("3 is out of range for axis 0", [&] { a[3]; });
    check_fault("is out of range for axis 0", [&] { a[std::size_t{0} - 1]; });
    check_fault("got 3 subscripts", [&] { a[{0, 0, 0}]; });
    static_assert(!std::is_assignable_v<decltype(a[0]), Tensor>);
  }

  TEST_CASE("a tensor prints as in NumPy, whatever its strides and device") {
    on_every_device([](Device device) {
      const Tensor a = counting({2, 2}, device);
      std::ostringstream stream;
      stream << a.mT() << ' ' << a(1, 0);
      CHECK(stream.str() == "[[1. 3.]\n [2. 4.]] 3");
      CHECK(fmt::format("{} {} {:.2f}", a[1], a(0, 0), a(0, 1)) == "[3. 4.] 1.0 2.00");
      CHECK(to_string(a.strided({1'000'000'000'000}, {0})) == "[1. 1. 1. ... 1. 1. 1.]");
    });
  }

  TEST_CASE("types, devices and Exprs print too") {
    std::ostringstream stream;
    stream << DType::bf16 << ' ' << Device::cuda(1) << ' ' << arange(3) * 2 << ' ' << fmt::format("{} ", ones({2}));
    const Function printing = jit([&](const Expr& x) {
      stream << x.mT();
      return x;
    });
    printing.output_descriptors({{DType::f32, {2, 3}}});
    CHECK(stream.str() == "bf16 cuda:1 [0 2 4] [1. 1.] f32[3,2]");
  }
}
