#include "runtime/cpu/jit.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <vector>

#include <fmt/format.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/TargetParser/Host.h>

#include "compiler/emit/native.hpp"
#include "compiler/headroom.hpp"
#include "runtime/system/locks.hpp"
#include "tensorc/error.hpp"

namespace tensorc::runtime::cpu {
namespace {

namespace orc = llvm::orc;

void check(llvm::Error error) {
  if (error) throw Error("cannot load CPU code: " + llvm::toString(std::move(error)), Error::Kind::unavailable);
}

template <typename Value>
Value checked(llvm::Expected<Value> result) {
  check(result.takeError());
  return std::forward<Value>(*result);
}

/// All that a kernel may call. These are given by address, since a host that loads tensorc privately may have no math
/// library in which a search by name would find them.
orc::SymbolMap c_library(const orc::LLJIT& jit) {
  orc::SymbolMap symbols;
  const auto add = [&](const std::string& name, auto* function) {
    symbols[jit.mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(function), llvm::JITSymbolFlags::Exported};
  };
  const auto add_unary = [&](const std::string& name, double (*wide)(double), float (*narrow)(float)) {
    add(name, wide);
    add(name + 'f', narrow);
  };
  const auto add_binary = [&](const std::string& name, double (*wide)(double, double), float (*narrow)(float, float)) {
    add(name, wide);
    add(name + 'f', narrow);
  };
  add_unary("sin", ::sin, ::sinf);
  add_unary("cos", ::cos, ::cosf);
  add_unary("floor", ::floor, ::floorf);
  add_unary("ceil", ::ceil, ::ceilf);
  add_binary("pow", ::pow, ::powf);
  add_binary("fmod", ::fmod, ::fmodf);
  return symbols;
}

/// It starts no threads, so a forked child can go on using it.
std::unique_ptr<orc::LLJIT> make_jit() {
  compiler::register_architectures();
  orc::LLJITBuilder builder;
  builder.setLinkProcessSymbolsByDefault(false).setPlatformSetUp(orc::setUpInactivePlatform);
  std::unique_ptr<orc::LLJIT> jit = checked(builder.create());
  check(jit->getMainJITDylib().define(orc::absoluteSymbols(c_library(*jit))));
  return jit;
}

orc::LLJIT& the_jit() {
  return *lasting([] { return make_jit(); });
}

/// Every kernel has the same name, and so needs a library of its own.
orc::JITDylib& make_library() {
  compiler::require_headroom(std::size_t{8} << 20, "LLVM's linker");
  static std::atomic<std::uint64_t> count = 0;
  orc::JITDylib& library = the_jit().getExecutionSession().createBareJITDylib(fmt::format("kernel {}", count++));
  library.addToLinkOrder(the_jit().getMainJITDylib());
  return library;
}

}  // namespace

Processor detect_processor() {
  std::vector<std::string> features;
  for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
    features.push_back((feature.getValue() ? '+' : '-') + feature.getKey().str());
  }
  std::ranges::sort(features);
  return {llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(), fmt::to_string(fmt::join(features, ","))};
}

const char* llvm_version() { return LLVM_VERSION_STRING; }

LinkedObject::LinkedObject() : library_(&make_library()) {}

LinkedObject::LinkedObject(const std::string& object, const char* entry_name) : LinkedObject() {
  check(the_jit().addObjectFile(*library_, llvm::MemoryBuffer::getMemBufferCopy(object)));
  entry_ = checked(the_jit().lookup(*library_, entry_name)).toPtr<Entry>();
}

LinkedObject::~LinkedObject() { llvm::consumeError(the_jit().getExecutionSession().removeJITDylib(*library_)); }

}  // namespace tensorc::runtime::cpu
