// Runs functions inside XLA's programs. XLA calls from its own threads, so nothing here needs Python once a function
// has been registered.

#include <algorithm>
#include <cfenv>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>

#include <nanobind/stl/string.h>

#include "tensorc/error.hpp"
#include "tools/python/extension/module.hpp"
#include "tools/python/extension/xla_abi.hpp"

namespace tensorc::python {
namespace {

struct XlaCallee {
  Function function;
  std::vector<Descriptor> inputs;
  std::vector<Descriptor> outputs;
  Device device;  ///< For arrays on the CPU.
};

/// By their content, so a program from JAX's disk cache can never reach another function. XLA does not say when it is
/// through with one, so they stay.
class XlaCallees {
 public:
  static void add(const std::string& name, const XlaCallee& callee) {
    const std::lock_guard lock(all().mutex_);
    all().callees_.try_emplace(name, callee);
  }

  static const XlaCallee& named(std::string_view name) {
    const std::lock_guard lock(all().mutex_);
    const auto found = all().callees_.find(name);
    if (found == all().callees_.end()) throw Error("the program calls a function that this process has not traced");
    return found->second;
  }

 private:
  static XlaCallees& all() {
    static auto* const callees = new XlaCallees;
    return *callees;
  }

  std::mutex mutex_;
  std::map<std::string, XlaCallee, std::less<>> callees_;
};

std::string register_with_xla(nb::handle body, nb::handle types, bool strict, bool tf32, const std::string& device,
                              bool never_wait) {
  const std::vector<Descriptor> inputs = descriptors_from(types);
  const auto [function, digest] =
      internal::freeze(body_from(body), inputs, {.strict = strict, .tf32 = tf32, .never_wait = never_wait});
  std::string name = digest + " " + device;
  XlaCallees::add(name, {function, inputs, function.output_descriptors(inputs), Device::parse(device)});
  return name;
}

bool has_succeeded(const xla::Api& api, xla::Status* status) {
  if (status == nullptr) return true;
  xla::OldStatus old{.status = status};
  api.destroy_status(&old);
  return false;
}

/// Lends XLA's memory for one call. What goes back is given only to later work on the same stream.
class XlaLoans final : public Allocator {
 public:
  explicit XlaLoans(const xla::CallFrame& frame) : frame_(frame) {}
  XlaLoans(const XlaLoans&) = delete;
  XlaLoans& operator=(const XlaLoans&) = delete;
  ~XlaLoans() override {
    for (xla::Release& loan : loans_) has_succeeded(*frame_.api, frame_.api->release(&loan));
  }

  void* allocate(std::size_t bytes, Device /*device*/, Stream /*stream*/) override {
    xla::Allocation loan{.context = frame_.context, .bytes = bytes + alignment, .alignment = xla::most_alignment};
    if (!has_succeeded(*frame_.api, frame_.api->allocate(&loan))) return nullptr;
    loans_.push_back({.context = frame_.context, .bytes = loan.bytes, .memory = loan.memory});
    return std::align(alignment, bytes, loan.memory, loan.bytes);
  }

  void deallocate(void* /*memory*/, std::size_t /*bytes*/, Device /*device*/, Stream /*stream*/) noexcept override {}

 private:
  const xla::CallFrame& frame_;
  std::vector<xla::Release> loans_;
};

/// XLA's threads flush subnormal numbers to zero, and any thread that they start would go on doing so.
class IeeeArithmetic {
 public:
  IeeeArithmetic() {
    std::fegetenv(&outer_);
    std::fesetenv(FE_DFL_ENV);
  }
  IeeeArithmetic(const IeeeArithmetic&) = delete;
  IeeeArithmetic& operator=(const IeeeArithmetic&) = delete;
  ~IeeeArithmetic() { std::fesetenv(&outer_); }

 private:
  std::fenv_t outer_{};
};

const XlaCallee& callee_of(const xla::CallFrame& frame) {
  const xla::Attributes& attributes = frame.attributes;
  for (std::int64_t n = 0; n < attributes.count; ++n) {
    const std::string_view name(attributes.names[n]->data, attributes.names[n]->length);
    if (name != "callee" || attributes.kinds[n] != xla::Attributes::text) continue;
    const auto* const value = static_cast<const xla::Text*>(attributes.values[n]);
    return XlaCallees::named({value->data, value->length});
  }
  throw Error("the call names no function");
}

std::vector<Tensor> views_of(const xla::Buffers& buffers, const std::vector<Descriptor>& layouts, Device device) {
  const auto is_like = [](const xla::Buffer* buffer, const Descriptor& layout) {
    return std::ranges::equal(std::span(buffer->extents, buffer->rank), layout.shape());
  };
  if (!std::ranges::equal(std::span(buffers.items, buffers.count), layouts, is_like))
    throw Error("XLA's buffers do not have the shapes that were traced");
  std::vector<Tensor> tensors;
  tensors.reserve(layouts.size());
  for (const Descriptor& layout : layouts)
    tensors.push_back(Tensor::view(buffers.items[tensors.size()]->data, layout, device));
  return tensors;
}

void run_for_xla_on_cpu(const xla::CallFrame& frame) {
  const XlaCallee& callee = callee_of(frame);
  std::vector<Tensor> inputs = views_of(frame.arguments, callee.inputs, Device::cpu());
  const std::vector<Tensor> outputs = views_of(frame.results, callee.outputs, Device::cpu());
  if (callee.device == Device::cpu()) return callee.function.call_into(inputs, outputs);
  for (Tensor& input : inputs) input = input.to(callee.device);
  const std::vector<Tensor> results = callee.function.call(inputs, {.device = callee.device});
  for (std::size_t n = 0; n < results.size(); ++n) results[n].copy_to(outputs[n]);
}

void run_for_xla_on_cuda(const xla::CallFrame& frame) {
  const xla::Api& api = *frame.api;
  xla::Question<void*> stream{.context = frame.context};
  xla::Question<std::int32_t> gpu{.context = frame.context};
  if (api.header.size < sizeof(xla::Api) || !has_succeeded(api, api.get_stream(&stream)) ||
      !has_succeeded(api, api.get_device(&gpu))) {
    throw Error("this version of JAX does not lend its stream");
  }
  const XlaCallee& callee = callee_of(frame);
  const Device device = Device::cuda(gpu.answer);
  XlaLoans loans(frame);
  callee.function.call_into(views_of(frame.arguments, callee.inputs, device),
                            views_of(frame.results, callee.outputs, device),
                            {.stream = Stream(stream.answer), .allocator = {std::shared_ptr<void>(), &loans}});
}

/// XLA refuses a minor version that is newer than its own, or a year older. They all have the layouts that are used
/// here, so this claims XLA's own. With another major version it does not, and is refused.
void introduce(xla::Metadata& metadata, const xla::Api* api) {
  metadata.version = {};
  if (api != nullptr && api->version.major == xla::major_version) metadata.version.minor = api->version.minor;
  metadata.traits = 0;
}

xla::Status* status_for(const xla::CallFrame& frame, xla::Code code, const char* cause) {
  const std::string message = std::string("tensorc: ") + cause;
  xla::NewStatus status{.message = message.c_str(), .code = code};
  return frame.api->create_status(&status);
}

template <void (*Run)(const xla::CallFrame&)>
xla::Status* xla_handler(const xla::CallFrame* frame) {
  if (xla::Extension* const extension = frame->header.extension;
      extension != nullptr && extension->kind == xla::Extension::metadata) {
    introduce(*reinterpret_cast<xla::MetadataExtension*>(extension)->metadata, frame->api);
    return nullptr;
  }
  try {
    const IeeeArithmetic arithmetic;
    Run(*frame);
    return nullptr;
  } catch (const Error& error) {
    const bool lacks_memory = error.kind() == Error::Kind::out_of_memory;
    return status_for(*frame, lacks_memory ? xla::Code::resource_exhausted : xla::Code::invalid_argument, error.what());
  } catch (const std::exception& error) {
    return status_for(*frame, xla::Code::internal, error.what());
  }
}

}  // namespace

void define_xla(nb::module_& module) {
  module.def("register_with_xla", register_with_xla);
  module.def("xla_handlers", [] {
    nb::dict handlers;
    handlers["cpu"] = nb::capsule(reinterpret_cast<void*>(xla_handler<run_for_xla_on_cpu>));
    handlers["CUDA"] = nb::capsule(reinterpret_cast<void*>(xla_handler<run_for_xla_on_cuda>));
    return handlers;
  });
}

}  // namespace tensorc::python
