#pragma once

// Machine code in this process: what the processor can run, and the linking of objects by LLVM's ORC.

#include <cstdint>
#include <string>

namespace llvm::orc {
class JITDylib;
}

namespace tensorc::runtime::cpu {

/// This machine as LLVM names it.
struct Processor {
  std::string triple;
  std::string name;
  std::string features;
};

Processor detect_processor();

const char* llvm_version();

/// An object file, linked into this process for as long as this lives.
class LinkedObject {
 public:
  /// The function that `compiler::emit_llvm` defines.
  using Entry = void (*)(void* const* arguments, const std::int64_t* sizes, std::int64_t first_block,
                         std::int64_t end_block);

  LinkedObject(const std::string& object, const char* entry_name);
  LinkedObject(const LinkedObject&) = delete;
  LinkedObject& operator=(const LinkedObject&) = delete;
  ~LinkedObject();

  Entry entry() const { return entry_; }

 private:
  /// Links nothing yet, but once it has run, the destructor cleans up after a failure.
  LinkedObject();

  llvm::orc::JITDylib* library_;
  Entry entry_ = nullptr;
};

}  // namespace tensorc::runtime::cpu
