#pragma once

#include <cstddef>
#include <string_view>

namespace tensorc::compiler {

/// Throws `out_of_memory` unless the process could get so many more bytes now. It comes before a call to a library
/// that cannot report a failed allocation: LLVM ends the process, and OpenBLAS tries again forever.
/// `user` names that library in the message.
void require_headroom(std::size_t bytes, std::string_view user);

}  // namespace tensorc::compiler
