// <tensorc/tensorc.h> and <tensorc/managed.h>: compiling, calling, and results.

#include <memory>

#include "runtime/c/boundary.hpp"
#include "tensorc/managed.h"
#include "tensorc/opencl.hpp"
#include "tensorc/version.hpp"

namespace tc = tensorc;
namespace c = tensorc::runtime::c;

struct tensorc_tensors {  // NOLINT(readability-identifier-naming)
  std::vector<DLTensor> array;
  // It points into one of these.
  std::vector<tc::Descriptor> layouts;
  std::vector<tc::Tensor> results;
  std::vector<std::unique_ptr<tensorc_blocks>> blocks;  ///< For each result, or null.
};

namespace {

class CallbackAllocator final : public tc::Allocator {
 public:
  explicit CallbackAllocator(const tensorc_call_options& options) : options_(options) {}

  void* allocate(std::size_t bytes, tc::Device device, tc::Stream stream) override {
    return options_.allocate(options_.allocator_context, bytes, c::to_dlpack(device), stream.handle());
  }

  void deallocate(void* memory, std::size_t bytes, tc::Device device, tc::Stream stream) noexcept override {
    options_.deallocate(options_.allocator_context, memory, bytes, c::to_dlpack(device), stream.handle());
  }

 private:
  tensorc_call_options options_;
};

/// It keeps its result alive.
struct ManagedResult : DLManagedTensorVersioned {
  explicit ManagedResult(const tc::Tensor& shared) : DLManagedTensorVersioned(), result(shared) {
    version = {1, 0};
    manager_ctx = this;
    deleter = [](DLManagedTensorVersioned* self) {
      if (self != nullptr) delete static_cast<ManagedResult*>(self->manager_ctx);
    };
    dl_tensor = c::to_dlpack(result);
  }

  tc::Tensor result;
};

tc::CallOptions call_options(const tensorc_call_options* given) {
  const tensorc_call_options options = c::read_sized(given);
  if ((options.allocate == nullptr) != (options.deallocate == nullptr)) {
    tc::fail("an allocator needs both `allocate` and `deallocate`");
  }
  tc::CallOptions result{.stream = tc::Stream(options.stream)};
  if (options.allocate != nullptr) result.allocator = std::make_shared<CallbackAllocator>(options);
  if (options.device.device_type != DLDeviceType{}) result.device = c::device_of(options.device);
  return result;
}

const tc::Function& function_of(const tensorc_function* function) { return c::required(function, "function").function; }

std::unique_ptr<tensorc_tensors> handle_for(std::vector<tc::Tensor> results) {
  auto tensors = std::make_unique<tensorc_tensors>();
  tensors->results = std::move(results);
  for (const tc::Tensor& result : tensors->results) {
    const std::optional<tc::BlockSparse> blocks = tc::BlockSparse::of(result);
    tensors->blocks.push_back(blocks ? std::make_unique<tensorc_blocks>(*blocks) : nullptr);
    tensors->array.push_back(blocks ? c::to_dlpack(result.descriptor(), nullptr, c::to_dlpack(result.device()))
                                    : c::to_dlpack(result));
  }
  return tensors;
}

}  // namespace

const char* tensorc_version() { return tc::version().data(); }

tensorc_status tensorc_compile(const char* text, uint32_t flags, tensorc_function** function) {
  return c::create(function, "function", [&] {
    const tc::Options options = c::options_of(flags);
    return std::make_unique<tensorc_function>(tc::compile(&c::required(text, "text"), options));
  });
}

tensorc_status tensorc_with_dynamic_axes(const tensorc_function* function, const char* const* axes, size_t count,
                                         tensorc_function** dynamic) {
  return c::create(dynamic, "dynamic", [&] {
    tc::DynamicAxes names(count);
    for (size_t n = 0; n < count; ++n) {
      if ((&c::required(axes, "axes"))[n] == nullptr) continue;
      names[n].emplace_back();
      for (const char letter : std::string_view(axes[n])) {
        if (letter == ',') names[n].emplace_back();
        if (letter != ',' && letter != ' ') names[n].back() += letter;
      }
    }
    return std::make_unique<tensorc_function>(function_of(function).with_dynamic_axes(std::move(names)));
  });
}

void tensorc_function_free(tensorc_function* function) { delete function; }

size_t tensorc_input_count(const tensorc_function* function) {
  return function ? function->function.input_names().size() : 0;
}

const char* tensorc_input_name(const tensorc_function* function, size_t position) {
  return position < tensorc_input_count(function) ? function->function.input_names()[position].c_str() : nullptr;
}

size_t tensorc_tensors_count(const tensorc_tensors* tensors) { return tensors ? tensors->array.size() : 0; }

const DLTensor* tensorc_tensors_array(const tensorc_tensors* tensors) {
  return tensors ? tensors->array.data() : nullptr;
}

const tensorc_blocks* tensorc_tensors_blocks(const tensorc_tensors* tensors, size_t position) {
  return tensors && position < tensors->blocks.size() ? tensors->blocks[position].get() : nullptr;
}

tensorc_status tensorc_tensors_share(const tensorc_tensors* tensors, size_t position,
                                     DLManagedTensorVersioned** managed) {
  return c::create(managed, "managed", [&] {
    const size_t count = c::required(tensors, "tensors").array.size();
    if (position >= count) tc::fail("there is no result {}: their count is {}", position, count);
    if (tensors->results.empty()) tc::fail("these results are only described, and have no data to share");
    if (tensors->blocks[position]) tc::fail("result {} is block-sparse, which DLPack cannot describe", position);
    return std::make_unique<ManagedResult>(tensors->results[position]);
  });
}

void tensorc_tensors_free(tensorc_tensors* tensors) { delete tensors; }

tensorc_status tensorc_describe_outputs(const tensorc_function* function, const DLTensor* inputs, size_t input_count,
                                        tensorc_tensors** outputs) {
  return c::create(outputs, "outputs", [&] {
    auto tensors = std::make_unique<tensorc_tensors>();
    tensors->layouts = function_of(function).output_descriptors(c::descriptors_of(inputs, input_count, "input"));
    const DLDevice device = input_count > 0 ? inputs->device : c::to_dlpack(tc::Device::cpu());
    for (const tc::Descriptor& layout : tensors->layouts)
      tensors->array.push_back(c::to_dlpack(layout, nullptr, device));
    return tensors;
  });
}

tensorc_status tensorc_call(const tensorc_function* function, const DLTensor* inputs, size_t input_count,
                            const tensorc_call_options* options, tensorc_tensors** outputs) {
  return c::create(outputs, "outputs", [&] {
    auto views = c::required(function, "function").views.take();
    auto tensors = handle_for(function->function.call(views->inputs(inputs, input_count), call_options(options)));
    function->views.put_back(std::move(views));
    return tensors;
  });
}

tensorc_status tensorc_call_operands(const tensorc_function* function, const tensorc_operand* inputs,
                                     size_t input_count, const tensorc_call_options* options,
                                     tensorc_tensors** outputs) {
  return c::create(outputs, "outputs", [&] {
    return handle_for(function_of(function).call(c::views_of(inputs, input_count, "input"), call_options(options)));
  });
}

tensorc_status tensorc_call_into(const tensorc_function* function, const DLTensor* inputs, size_t input_count,
                                 const DLTensor* outputs, size_t output_count, const tensorc_call_options* options) {
  return c::guarded([&] {
    auto views = c::required(function, "function").views.take();
    const tc::Tensors input_views = views->inputs(inputs, input_count);
    function->function.call_into(input_views, views->outputs(outputs, output_count), call_options(options));
    function->views.put_back(std::move(views));
  });
}

tensorc_status tensorc_call_operands_into(const tensorc_function* function, const tensorc_operand* inputs,
                                          size_t input_count, const tensorc_operand* outputs, size_t output_count,
                                          const tensorc_call_options* options) {
  return c::guarded([&] {
    const std::vector<tc::Tensor> input_views = c::views_of(inputs, input_count, "input");
    const std::vector<tc::Tensor> output_views = c::views_of(outputs, output_count, "output");
    function_of(function).call_into(input_views, output_views, call_options(options));
  });
}

tensorc_status tensorc_opencl_device(void* context, void* device_id, DLDevice* device) {
  return c::guarded([&] {
    c::required(device, "device") = c::to_dlpack(
        tc::opencl::device(static_cast<tc::opencl::Context>(context), static_cast<tc::opencl::DeviceId>(device_id)));
  });
}

tensorc_status tensorc_synchronize(DLDevice device, void* stream) {
  return c::guarded([&] { tc::synchronize(c::device_of(device), tc::Stream(stream)); });
}
