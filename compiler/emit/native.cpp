#include "compiler/emit/native.hpp"

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include <llvm-c/Target.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Target/TargetOptions.h>
#include <llvm/Transforms/Scalar.h>

#include "compiler/headroom.hpp"
#include "ir/fail.hpp"

namespace tensorc::compiler {
namespace {

using Machine = std::unique_ptr<llvm::TargetMachine>;

/// Strength reduction, instruction scheduling and the splitting of live ranges by region take half of the time. They
/// find little in loops that are unrolled, have their invariants hoisted, and wait on memory. Their only switches are
/// global, but this copy of LLVM is tensorc's own.
void skip_slow_passes() {
  const auto set = [](const char* name, const char* value) {
    if (llvm::cl::Option* option = llvm::cl::getRegisteredOptions().lookup(name)) option->addOccurrence(0, name, value);
  };
  set("disable-lsr", "true");
  set("enable-misched", "false");
  set("grow-region-complexity-budget", "0");
}

Machine make_machine(const Target& target) {
  register_architectures();
  std::string error;
  const llvm::Target* architecture = llvm::TargetRegistry::lookupTarget(target.triple, error);
  if (architecture == nullptr) {
    throw Error(fmt::format("no code generator for {}: CPU kernels need x86-64 or AArch64", target.triple),
                Error::Kind::unavailable);
  }
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Standard;  // Only where the IR says fmuladd.
  return Machine(architecture->createTargetMachine(target.triple, target.architecture, target.features, options,
                                                   llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                                   llvm::CodeGenOptLevel::Less));
}

/// A machine takes long to set up and serves one thread at a time, so each compilation borrows an idle one.
class MachinePool {
 public:
  Machine borrow(const Target& target) {
    {
      const std::scoped_lock lock(mutex_);
      if (auto node = idle_.extract(key_of(target))) return std::move(node.mapped());
    }
    return make_machine(target);
  }

  void give_back(const Target& target, Machine machine) {
    const std::scoped_lock lock(mutex_);
    idle_.emplace(key_of(target), std::move(machine));
  }

 private:
  static std::string key_of(const Target& target) {
    return fmt::format("{} {} {}", target.triple, target.architecture, target.features);
  }

  std::mutex mutex_;
  std::multimap<std::string, Machine> idle_;
};

std::unique_ptr<llvm::Module> parse(const std::string& source, llvm::LLVMContext& context) {
  llvm::SMDiagnostic diagnostic;
  std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(source, diagnostic, context);
  if (!module) {
    bug("LLVM cannot read line {} of a kernel: {}\n{}", diagnostic.getLineNo(), diagnostic.getMessage().str(),
        diagnostic.getLineContents().str());
  }
  // The code generator would end the process on a malformed module.
  std::string faults;
  llvm::raw_string_ostream stream(faults);
  if (llvm::verifyModule(*module, &stream)) bug("LLVM rejects a kernel: {}", faults);
  return module;
}

// Kernels arrive vectorised and with invariants hoisted. What is left is to put variables in registers, and to fold
// and share the small sequences that the emitter expands operations into.
void add_optimizations(llvm::legacy::PassManager& passes, const llvm::TargetMachine& machine) {
  passes.add(new llvm::TargetLibraryInfoWrapperPass(machine.getTargetTriple()));
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  passes.add(llvm::createSROAPass());
  passes.add(llvm::createEarlyCSEPass());
}

std::string generate(const std::string& source, llvm::TargetMachine& machine, llvm::CodeGenFileType kind) {
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = parse(source, context);
  module->setDataLayout(machine.createDataLayout());

  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  {
    // Assembly is only complete once the passes are gone.
    llvm::legacy::PassManager passes;
    add_optimizations(passes, machine);
    if (machine.addPassesToEmitFile(passes, stream, nullptr, kind)) bug("LLVM cannot write this kind of file");
    passes.run(*module);
  }
  return std::string(output.str());
}

std::string compile(const std::string& source, const Target& target, llvm::CodeGenFileType kind) {
  require_headroom((std::size_t{32} << 20) + 200 * source.size(), "LLVM's compiler");
  // Never destroyed, since another thread may be compiling while the process exits.
  static MachinePool& pool = *new MachinePool;
  Machine machine = pool.borrow(target);
  std::string output = generate(source, *machine, kind);
  pool.give_back(target, std::move(machine));
  return output;
}

}  // namespace

void register_architectures() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    skip_slow_passes();
  });
}

std::string compile_to_object(const std::string& source, const Target& target) {
  return compile(source, target, llvm::CodeGenFileType::ObjectFile);
}

std::string compile_to_assembly(const std::string& source, const Target& target) {
  return compile(source, target, llvm::CodeGenFileType::AssemblyFile);
}

}  // namespace tensorc::compiler
