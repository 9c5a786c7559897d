// libFuzzer's entry, for all that reads what users bring. TENSORC_FUZZ_TARGET names the reader. Each may refuse its
// input, and must do nothing worse.

#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/core.h>
#include <unistd.h>

#include "runtime/cache/disk_cache.hpp"
#include "tensorc/tensorc.hpp"
#include "tools/tensorc/input.hpp"
#include "tools/tensorc/literal.hpp"

namespace tensorc::testing {
namespace {

namespace fs = std::filesystem;

fs::path scratch(std::string_view name) {
  static const fs::path folder = fs::temp_directory_path() / fmt::format("tensorc-fuzz-{}", getpid());
  fs::create_directories(folder);
  return folder / name;
}

std::string saved(const fs::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

/// An input's first letter gives its type and shape, so that many programs get as far as a plan.
Descriptor input_named(const std::string& name) {
  const char first = name.front();
  if (first == 'p') return {DType::i32, {5}};
  if (first == 'Z') return {DType::c64, {5, 5}};
  if (first == 'T') return {DType::bf16, {3, 5, 5}};
  return {DType::f32, first >= 'a' ? Shape{5} : Shape{5, 5}};
}

void read_program(std::string_view text) {
  const Function function = compile(text);
  std::vector<Descriptor> inputs;
  for (const std::string& name : function.input_names()) inputs.push_back(input_named(name));
  function.dump(inputs, Stage::source, text.size() % 2 == 0 ? "sm_90" : "x86-64-v3");
}

void read_literal(std::string_view text) {
  cli::parse_literal(text, static_cast<DType>(text.size() % (static_cast<std::size_t>(DType::c128) + 1)));
}

void read_file(const std::string& spelling, const cli::TableOptions& tables = {}) {
  const cli::Input input = cli::open_input(spelling, "", tables);
  // A few bytes of a sparse format may well stand for a huge tensor.
  if (input.load_compressed) {
    if (input.descriptor.shape()[0] < 1 << 24) input.load_compressed();
  } else if (input.load && input.descriptor.size() < 1 << 24) {
    input.load();
  }
}

/// The size chooses the options and the type.
void read_table(std::string_view bytes) {
  const std::string path = saved(scratch("a.csv"), bytes);
  const std::array spellings{path, "i8:" + path, "c64:" + path, path + ":b,a", path};
  const std::array<cli::TableOptions, 3> options{{{}, {',', true, "0"}, {'.', false, "nan"}}};
  read_file(spellings[bytes.size() % spellings.size()], options[bytes.size() % options.size()]);
}

void read_cache_entry(std::string_view bytes) {
  static const runtime::DiskCache cache(scratch("cache"), 1 << 20);
  const ir::Digest key = ir::digest_of("key");
  cache.store(key, "value");
  saved(fs::directory_iterator(scratch("cache"))->path(), bytes);
  // The fuzzer sees what is compared, and so learns to forge a checksum.
  if (!bytes.ends_with(cache.find(key).value_or(""))) std::abort();
}

const std::map<std::string, void (*)(std::string_view)> readers{
    {"program", read_program},
    {"literal", read_literal},
    {"npy", [](std::string_view bytes) { read_file(saved(scratch("a.npy"), bytes)); }},
    {"npz", [](std::string_view bytes) { read_file(saved(scratch("a.npz"), bytes) + ":a"); }},
    {"blocks", [](std::string_view bytes) { read_file("blocks:" + saved(scratch("a.npz"), bytes)); }},
    {"sparse", [](std::string_view bytes) { read_file(saved(scratch("a.npz"), bytes)); }},
    {"csv", read_table},
    {"mtx", [](std::string_view bytes) { read_file(saved(scratch("a.mtx"), bytes)); }},
    {"safetensors", [](std::string_view bytes) { read_file(saved(scratch("a.safetensors"), bytes) + ":a"); }},
    {"cache", read_cache_entry}};

}  // namespace
}  // namespace tensorc::testing

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const name = std::getenv("TENSORC_FUZZ_TARGET");
  try {
    tensorc::testing::readers.at(name != nullptr ? name : "program")({reinterpret_cast<const char*>(data), size});
  } catch (const tensorc::Error& error) {
    if (error.kind() == tensorc::Error::Kind::internal) throw;
  }
  return 0;
}
