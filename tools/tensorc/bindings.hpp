#pragma once

#include <map>
#include <string>
#include <vector>

#include "tensorc/internal.hpp"

namespace tensorc::cli {

/// The INPUT for each of the program's inputs. A binding is NAME=INPUT, or an archive, which gives those that are left.
std::map<std::string, std::string> match_bindings(const std::vector<std::string>& bindings,
                                                  const internal::Program& program);

}  // namespace tensorc::cli
