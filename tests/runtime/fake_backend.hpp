#pragma once

#include <atomic>
#include <limits>

#include "runtime/backend.hpp"
#include "tensorc/error.hpp"

namespace tensorc::test {

/// A device that only counts its memory and its kernels.
class FakeBackend : public runtime::Backend {
 public:
  std::string compiler = "fake 1.0";
  std::string binary_format = "1";
  std::size_t capacity = std::numeric_limits<std::size_t>::max();
  std::atomic<std::size_t> live_bytes = 0;
  std::atomic<int> allocations = 0;
  std::atomic<int> live_kernels = 0;

  const compiler::Target& target() const override { return target_; }
  std::string description() const override { return "fake"; }

  void* allocate(std::size_t bytes) override {
    if (live_bytes + bytes > capacity) throw Error("the device is full", Error::Kind::out_of_memory);
    live_bytes += bytes;
    ++allocations;
    return new std::byte;
  }

  void deallocate(void* memory, std::size_t bytes) noexcept override {
    live_bytes -= bytes;
    delete static_cast<std::byte*>(memory);
  }

  std::string compiler_identity() const override { return compiler; }

  runtime::Binary compile(const std::string& source) const override {
    if (source.empty()) throw Error("there is no source");
    return {binary_format};
  }

  std::unique_ptr<runtime::LoadedKernel> load(const ir::loop::Kernel&, const runtime::Binary& binary) override {
    if (binary.bytes != binary_format) throw Error("the binary is not valid", Error::Kind::unavailable);
    return std::make_unique<Kernel>(live_kernels);
  }

  void gemm(const compiler::Gemm&, const runtime::GemmPointers&, runtime::Scratch, void*) override {}
  void fill_zero(void*, std::size_t, void*) override {}
  void copy(void*, const void*, std::size_t, void*) override {}
  void synchronize(void*) override {}

 private:
  struct Kernel : runtime::LoadedKernel {
    explicit Kernel(std::atomic<int>& count) : live(&count) { ++*live; }
    ~Kernel() override { --*live; }
    void launch(std::span<void* const>, std::span<const std::int64_t>, std::int64_t, void*) const override {}

    std::atomic<int>* live;
  };

  compiler::Target target_;
};

}  // namespace tensorc::test
