#include "tools/tensorc/commands.hpp"

#include <deque>
#include <filesystem>

#include "tensorc/codegen.hpp"
#include "tensorc/disk_cache.hpp"
#include "tensorc/ops.hpp"
#include "tensorc/print.hpp"
#include "tools/tensorc/bench.hpp"
#include "tools/tensorc/check.hpp"
#include "tools/tensorc/files/block_file.hpp"
#include "tools/tensorc/files/output.hpp"
#include "tools/tensorc/files/saving.hpp"
#include "tools/tensorc/io.hpp"
#include "tools/tensorc/job.hpp"
#include "tools/tensorc/json.hpp"

namespace tensorc::cli {
namespace {

/// Fails if the device is not there, before any input is loaded for it.
Device device_of(const Arguments& arguments) {
  const Device device = Device::parse(arguments.device);
  synchronize(device);
  return device;
}

void print_results(const std::vector<Tensor>& results, const Arguments& arguments) {
  for (const Tensor& result : results) {
    if (arguments.json) {
      print(to_json_line(result));
    } else {
      if (&result != results.data()) print("\n");
      print(to_string(result));
    }
  }
}

void check_results(const Job& job, Tensors inputs, Tensors results, const Options& options) {
  const std::vector<Tensor> references = job.function().interpret(inputs);
  bool all_agree = true;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Verdict verdict = check(results[i], references[i], inputs, options);
    report(fmt::format("check: result {} {}", i, verdict.summary));
    all_agree = all_agree && verdict.agrees;
  }
  if (!all_agree) throw Error("the check failed", Error::Kind::internal);
}

void run(const Arguments& arguments) {
  const Job job(arguments);
  if (arguments.output) check_savable(*arguments.output, job.output_descriptors());
  const Device device = device_of(arguments);
  const std::vector<Tensor> inputs = job.load_inputs();
  std::vector<Tensor> results = job.function().call(moved_to(device, inputs), {.device = device});
  for (Tensor& result : results) result = result.to(Device::cpu());
  if (arguments.output) save(*arguments.output, results, job.result_names());
  if (arguments.json || !arguments.output) print_results(densified(results), arguments);
  if (arguments.check) check_results(job, inputs, densified(results), arguments.options);
}

void dump(const Arguments& arguments) {
  const Job job(arguments);
  print(tensorc::dump(job.function(), job.input_examples(), arguments.stage, arguments.target));
}

void explain(const Arguments& arguments) {
  const Job job(arguments);
  if (arguments.json) return print(to_json_line(plan(job.function(), job.input_examples(), arguments.target)));
  print(tensorc::explain(job.function(), job.input_examples(), arguments.target));
}

void bench(const Arguments& arguments) {
  const Job job(arguments);
  const Speed speed = measure_speed(job, device_of(arguments));
  if (arguments.json) return print(to_json_line(speed));
  print(fmt::format("first call  {:10.1f} ms, with compilation", speed.compile_ms));
  print(fmt::format("later calls {:10.1f} us", speed.median_us));
  print(fmt::format("memory      {:10.1f} GB/s; a plain copy reaches {:.1f}", speed.gb_per_s, speed.copy_gb_per_s));
  print(fmt::format("arithmetic  {:10.1f} GFLOP/s", speed.gflop_per_s));
}

void export_code(const Arguments& arguments) {
  const Job job(arguments);
  for (const InputExample& input : job.input_examples()) {
    if (std::holds_alternative<BlockSparse>(input)) refuse("code cannot be exported for block-sparse inputs");
  }
  const std::vector<codegen::File> files = codegen::export_function(
      job.function(), job.input_descriptors(),
      {.target = arguments.target, .library_calls = arguments.library_calls, .name = arguments.name});
  const std::filesystem::path folder = *arguments.output;
  std::error_code fault;
  std::filesystem::create_directories(folder, fault);
  if (fault) fail_with_errno(fmt::format("make the folder '{}'", folder.string()), fault.value());
  // A new header must not end up beside old code.
  std::deque<Output> outputs;
  for (const codegen::File& file : files) {
    Output& output = outputs.emplace_back(folder / file.name);
    output.write(file.content);
    output.finish();
  }
  for (Output& output : outputs) output.publish();
}

void show_ops() {
  std::string family;
  for (const OpInfo& op : list_ops()) {
    if (op.family != family) print(fmt::format("{}{}:", family.empty() ? "" : "\n", op.family));
    family = op.family;
    print(fmt::format("  {}\n      {}", op.signature, op.summary));
  }
}

void show_devices() {
  const DeviceList list = devices();
  for (const auto& [device, description] : list.available)
    print(fmt::format("{:9} {}", to_string(device), description));
  // Standard output has only what can be used, for scripts.
  for (const auto& [device, why] : list.unavailable)
    report(fmt::format("{} is unavailable: {}", to_string(device), why));
}

void show_cache(const Arguments& arguments) {
  if (arguments.clear) clear_disk_cache();
  const DiskCacheInfo cache = disk_cache_info();
  if (cache.folder.empty()) return print("the disk cache is off: set TENSORC_CACHE_DIR to a folder to turn it on");
  print(fmt::format("folder   {}\nentries  {}\nsize     {} KiB of {} MiB", cache.folder, cache.entries,
                    cache.bytes >> 10, cache.limit_bytes >> 20));
}

}  // namespace

void execute(const Arguments& arguments) {
  switch (arguments.command) {
    case Arguments::Command::run: return run(arguments);
    case Arguments::Command::dump: return dump(arguments);
    case Arguments::Command::explain: return explain(arguments);
    case Arguments::Command::bench: return bench(arguments);
    case Arguments::Command::export_code: return export_code(arguments);
    case Arguments::Command::ops: return show_ops();
    case Arguments::Command::devices: return show_devices();
    case Arguments::Command::cache: return show_cache(arguments);
  }
}

}  // namespace tensorc::cli
