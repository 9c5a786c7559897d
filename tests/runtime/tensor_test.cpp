#include <complex>
#include <memory>

#include "tests/runtime/devices.hpp"

using namespace tensorc;
using namespace tensorc::test;

TEST_SUITE("runtime") {
  TEST_CASE("devices are read from text, printed and listed") {
    CHECK(Device::parse("cpu") == Device());
    CHECK(Device::parse("cuda") == Device::cuda(0));
    CHECK(to_string(Device::parse("cuda:12")) == "cuda:12");
    CHECK(to_string(Device::parse("opencl")) == "opencl:0");
    for (const char* text :
         {"", "gpu", "opencl:", "openclx", "cpu:0", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"}) {
      check_fault("unknown device", [&] { Device::parse(text); });
    }

    const DeviceList list = devices();
    CHECK(list.available.at(0).device == Device::cpu());
    CHECK(list.available.size() + list.unavailable.size() >= 2);
    for (const DeviceInfo& absent : list.unavailable) CHECK_FALSE(absent.description.empty());
    check_fault("", [] { Tensor::empty({DType::f32, {1}}, Device::cuda(999)); }, Error::Kind::unavailable);
  }

  TEST_CASE("a tensor gives back the values that it was made of") {
    on_every_device([](Device device) {
      const auto round_trip = [&]<typename T>(const std::vector<T>& values, const Shape& shape, DType dtype) {
        const Tensor tensor = Tensor::from_values(values, shape, device);
        CHECK(tensor.descriptor() == Descriptor(dtype, shape, {}, Allocator::alignment));
        CHECK(tensor.device() == device);
        CHECK(tensor.to_vector<T>() == values);
      };
      round_trip(std::vector{true, false, true}, {3}, DType::boolean);
      round_trip(std::vector<std::int16_t>{1, -2, 3, -4}, {2, 2}, DType::i16);
      round_trip(std::vector{2.5}, {}, DType::f64);
      round_trip(std::vector<std::complex<float>>{{1, 2}}, {1}, DType::c64);
      round_trip(Floats(), {4, 0}, DType::f32);
    });
  }

  TEST_CASE("a view sees the caller's memory, and keeps its owner alive") {
    auto values = std::make_shared<Floats>(Floats{1, 2, 3, 4});
    const std::weak_ptr<Floats> watch = values;
    Tensor tail = Tensor::view(values->data(), {DType::f32, {2, 2}}, Device::cpu(), values).strided({3}, {1}, 1);
    values->back() = 9;
    values.reset();
    CHECK(tail.descriptor().alignment() == 4);
    CHECK(floats(tail) == Floats{2, 3, 9});
    tail = {};
    CHECK(watch.expired());
  }

  TEST_CASE("strided views read as their strides say") {
    on_every_device([](Device device) {
      const Tensor a = counting({2, 3}, device);
      CHECK(floats(a.strided({3, 2}, {1, 3})) == Floats{1, 4, 2, 5, 3, 6});
      CHECK(floats(a.strided({3}, {-2}, 5)) == Floats{6, 4, 2});
      CHECK(floats(a.strided({2, 2}, {0, 1}, 1)) == Floats{2, 3, 2, 3});
      CHECK(floats(a.strided({1}, {1}, 4).strided({2}, {1}, -4)) == Floats{1, 2});
    });
  }

  TEST_CASE("copies go between any devices and strides") {
    on_every_device([](Device from) {
      on_every_device([&](Device to) {
        for (const Strides& source : {Strides{3, 1}, Strides{1, 2}}) {
          for (const Strides& destination : {Strides{3, 1}, Strides{-1, 4}}) {
            const Tensor a = counting({6}, from).strided({2, 3}, source);
            const Tensor b = Tensor::empty({DType::f32, {2, 3}, destination}, to);
            a.copy_to(b);
            CHECK(floats(b) == floats(a));
            CHECK(b.to(from).descriptor().is_row_major());
            CHECK(floats(b.to(from)) == floats(a));
          }
        }
      });
      const Tensor a = counting({5}, from);
      CHECK(a.to(from).data() == a.data());
      a.strided({4}, {1}).copy_to(a.strided({4}, {1}, 1));
      CHECK(floats(a) == Floats{1, 1, 2, 3, 4});
    });
  }

  TEST_CASE("faults in tensors name their cause") {
    const Tensor a = counting({2, 3}, Device::cpu());
    check_fault("holds nothing", [] { Tensor().shape(); });
    check_fault("null pointer", [] { Tensor::view(nullptr, {DType::f32, {1}}); });
    check_fault("aligned to 4 bytes", [&] { Tensor::view(static_cast<char*>(a.data()) + 2, {DType::c64, {1}}); });
    check_fault("has 3 elements", [] { Tensor::from_values(Floats{1, 2}, {3}); });
    check_fault("offsets 0 to 5", [&] { a.strided({2, 3}, {3, 1}, 1); });
    check_fault("offsets 0 to 5", [&] { a.strided({2}, {-1}); });
    check_fault("f32[2,3] to one of f64[2,3]", [&] { a.to_vector<double>(); });
    check_fault("overlaps itself", [&] { a.copy_to(counting({3}, Device::cpu()).strided({2, 3}, {0, 1})); });
    check_fault("", [] { Tensor::empty({DType::u8, {std::int64_t{1} << 60}}); }, Error::Kind::out_of_memory);
  }
}
