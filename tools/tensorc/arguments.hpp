#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tensorc/function.hpp"
#include "tools/tensorc/files/table_options.hpp"

namespace tensorc::cli {

struct Arguments {
  enum class Command : std::uint8_t { run, dump, explain, bench, export_code, ops, devices, cache };

  Command command = Command::run;
  std::string program;
  std::vector<std::string> bindings;
  TableOptions tables;
  Options options;
  std::string device = "cpu";
  std::string target = "cpu";
  Stage stage = Stage::source;
  std::optional<std::string> output;
  std::string name;
  bool library_calls = true;
  bool json = false;
  bool check = false;
  bool clear = false;
};

/// Reads the words after the program's own name. Returns nothing if it has answered `--help` or `--version`.
std::optional<Arguments> parse_arguments(std::vector<std::string> words);

}  // namespace tensorc::cli
