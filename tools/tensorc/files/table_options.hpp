#pragma once

#include <optional>
#include <string>

namespace tensorc::cli {

/// What a user may say about tables, where the files leave it open.
struct TableOptions {
  std::optional<char> decimal;
  std::optional<bool> header;
  std::optional<std::string> missing;  ///< What an empty cell stands for.
};

}  // namespace tensorc::cli
