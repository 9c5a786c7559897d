// Measures what tensorc costs apart from its kernels' work: compiling, and calling.
//
//     tensorc_latency tools/bench/suite.tsv [DEVICE]

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tensorc/tensorc.hpp"

namespace {

namespace tc = tensorc;

/// A row of the suite, by the names of its columns.
using Row = std::map<std::string, std::string>;

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::vector<Row> read_suite(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line)) throw tc::Error(fmt::format("cannot read '{}'", path));
  const std::vector<std::string> columns = split(line, '\t');
  std::vector<Row> rows;
  while (std::getline(file, line)) {
    const std::vector<std::string> cells = split(line, '\t');
    Row& row = rows.emplace_back();
    for (std::size_t n = 0; n < std::min(cells.size(), columns.size()); ++n) row[columns[n]] = cells[n];
  }
  return rows;
}

/// Unset tensors for "A=f32[4,4] v=f32[4]", in the order in which `f` takes them.
std::vector<tc::Tensor> make_inputs(const tc::Function& f, const std::string& bindings, tc::Device device) {
  std::map<std::string, tc::Tensor> named;
  for (const std::string& binding : split(bindings, ' ')) {
    const std::vector<std::string> sides = split(binding, '=');
    const std::vector<std::string> layout = split(sides.at(1), '[');
    tc::Shape shape;
    for (const std::string& extent : split(layout.at(1), ',')) shape.push_back(std::stoll(extent));
    named[sides[0]] = tc::Tensor::empty({tc::dtype_named(layout[0]).value(), shape}, device);
  }
  std::vector<tc::Tensor> inputs;
  for (const std::string& name : f.input_names()) inputs.push_back(named.at(name));
  return inputs;
}

template <typename Action>
double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <typename Measure>
double median_of(int count, const Measure& measure) {
  std::vector<double> samples(count);
  std::ranges::generate(samples, measure);
  std::ranges::sort(samples);
  return samples[count / 2];
}

/// Starts the device and its compiler, with a kernel that is in no row.
void warm_up(tc::Device device) {
  tc::compile("x * x + 1")(tc::Tensor::empty({tc::DType::f32, {1 << 20}}, device));
  tc::synchronize(device);
}

/// On a CPU, fresh pages would count against the first call.
void touch(const tc::Tensor& tensor) {
  if (tensor.device() == tc::Device::cpu()) std::memset(tensor.data(), 0, tensor.size() * size_of(tensor.dtype()));
}

/// The first call less a later one, since on a CPU both include the kernel's work.
void report_compilation(const Row& row, tc::Device device) {
  warm_up(device);
  const std::string& program = row.at("program");
  const tc::Function probe = tc::compile(program);
  const auto inputs = make_inputs(probe, row.at(device == tc::Device::cpu() ? "cpu_inputs" : "gpu_inputs"), device);
  std::vector<tc::Descriptor> layouts;
  for (const tc::Tensor& input : inputs) layouts.push_back(input.descriptor());
  const tc::Tensor output = tc::Tensor::empty(probe.output_descriptors(layouts).front(), device);
  std::ranges::for_each(inputs, touch);
  touch(output);

  const std::int64_t before = tc::cache_info().compilations;
  std::optional<tc::Function> f;
  const double first = seconds_of([&] { f.emplace(tc::compile(program)).call_into(inputs, {output}); });
  const double later = median_of(3, [&] { return seconds_of([&] { f->call_into(inputs, {output}); }); });
  const double planning = seconds_of([&] { probe.plan(layouts, to_string(device)); });
  fmt::print("{:18}{:8}{:13.1f}{:13.1f}\n", row.at("name"), tc::cache_info().compilations - before,
             1e3 * (first - later), 1e3 * planning);
}

void report_calls(tc::Device device) {
  const auto nanoseconds_of = [&](const auto& call) {
    constexpr int batch = 500;  // Few enough for a GPU's queue to take them without waiting.
    return 1e9 / batch * median_of(201, [&] {
             tc::synchronize(device);
             return seconds_of([&] {
               for (int n = 0; n < batch; ++n) call();
             });
           });
  };
  const tc::Function f = tc::compile("tril(A)");
  const std::vector<tc::Tensor> inputs = make_inputs(f, "A=f32[32,32]", device);
  const std::vector<tc::Tensor> outputs = f.call(inputs);
  fmt::print("\na warm call of tril on f32[32,32]: {:.0f} ns into a given output, {:.0f} ns with a new one\n",
             nanoseconds_of([&] { f.call_into(inputs, outputs); }), nanoseconds_of([&] { f.call_one(inputs); }));
}

/// Gives each report a process of its own, since rows may share kernels.
template <typename Report>
void run_apart(const Report& report) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    report();
    std::exit(0);
  }
  int status = -1;
  if (child < 0 || waitpid(child, &status, 0) != child || status != 0) std::exit(1);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) throw tc::Error("usage: tensorc_latency SUITE.tsv [DEVICE]");
  setenv("TENSORC_CACHE_DIR", "", 1);
  const tc::Device device = tc::Device::parse(argc == 3 ? argv[2] : "cpu");
  const std::vector<Row> suite = read_suite(argv[1]);
  fmt::print("{:18}{:>8}{:>13}{:>13}\n", "row", "kernels", "compile, ms", "of it plan");
  for (const Row& row : suite) {
    if (row.at("group") == "move" || row.at("group") == "fuse") run_apart([&] { report_compilation(row, device); });
  }
  run_apart([&] { report_calls(device); });
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "tensorc_latency: {}\n", error.what());
  return 1;
}
