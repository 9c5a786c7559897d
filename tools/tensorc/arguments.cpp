#include "tools/tensorc/arguments.hpp"

#include <algorithm>
#include <map>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "tensorc/version.hpp"
#include "tools/tensorc/files/cells.hpp"
#include "tools/tensorc/io.hpp"

namespace tensorc::cli {
namespace {

using Command = Arguments::Command;

constexpr const char* examples = R"help(Examples:
  tensorc run "tril(A) @ B" A=a.npy B=b.npy -o c.npy --device cuda
  tensorc run "sum(diagonal(A))" "A=[[1, 2], [3, 4]]"
  tensorc dump "tril(A)" "A=f32[4096,4096]" --target sm_90
  tensorc explain "diagonal(A @ B)" "A=f32[4096,4096]" "B=f32[4096,4096]"
  tensorc bench "softmax(A, -1)" "A=f32[4096,4096]"

'tensorc COMMAND --help' describes a command.)help";

constexpr const char* input_forms = R"help(An INPUT is one of:
  a.npy  data.npz:key  bf16:a.npy        a file; a type in front converts it
  a.safetensors:key                      a tensor of that file
  a.csv  a.tsv  a.txt  a.csv:x,y         a table of f64, or its columns of these names
  a.mtx  sparse.npz                      a matrix of the Matrix Market or SciPy, made dense
  blocks:a.npz                           a block-sparse tensor
  2.5  3  True                           a number, as if it were written in the program
  [[1, 2], [3, 4]]  f32:2.5  c64:[1+2j]  a literal tensor, f32 unless a type is in front
  f32[4096,4096]                         a type and shape, filled with seeded random data

An .npz or .safetensors file without NAME= gives each input that it has a key for.

Types: bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 c64 c128)help";

// CLI11 would take a program such as "-A" for an option, so it gets such words with a space in front.
void shield(std::string& word) {
  if (word.starts_with('-') && !word.starts_with("--") && word != "-o" && word != "-h") word.insert(0, 1, ' ');
}

std::string unshielded(const std::string& word) { return word.starts_with(" -") ? word.substr(1) : word; }

CLI::App* add_command(CLI::App& app, Arguments& arguments, Command command, const char* name, const char* purpose) {
  return app.add_subcommand(name, purpose)->callback([&arguments, command] { arguments.command = command; });
}

void add_table_options(CLI::App& command, TableOptions& tables) {
  const auto take_mark = [&tables](const std::string& mark) {
    if (mark != "." && mark != ",") refuse("--decimal takes '.' or ',', not '{}'", mark);
    tables.decimal = mark.front();
  };
  const auto take_missing = [&tables](const std::string& number) {
    tables.missing = unshielded(number);
    if (!is_number(*tables.missing, '.')) refuse("--missing takes a number, not '{}'", *tables.missing);
  };
  constexpr const char* group = "For tables that leave it open";
  command.add_option_function<std::string>("--decimal", take_mark, "The decimal mark: . or ,")
      ->type_name("MARK")
      ->group(group);
  command.add_flag_callback(
             "--header", [&tables] { tables.header = true; }, "The first row names the columns")
      ->group(group);
  command.add_flag_callback(
             "--no-header", [&tables] { tables.header = false; }, "The first row is numbers")
      ->group(group);
  command
      .add_option_function<std::string>("--missing", take_missing, "What an empty cell stands for, such as nan or 0")
      ->type_name("NUMBER")
      ->group(group);
}

void add_program(CLI::App& command, Arguments& arguments) {
  command.add_option("PROGRAM", arguments.program, "The program's text, or a file ending in .tc")
      ->required()
      ->transform(unshielded)
      ->type_name("");
  command.add_option("NAME=INPUT", arguments.bindings, "One for each input")->transform(unshielded)->type_name("");
  command.add_flag("--strict", arguments.options.strict, "Keep products grouped as written, and NumPy's inf and NaN");
  command.add_flag("--tf32", arguments.options.tf32, "Let f32 products on a GPU round their operands to TF32");
  add_table_options(command, arguments.tables);
  command.footer(input_forms);
}

void add_device(CLI::App& command, Arguments& arguments) {
  command.add_option("--device", arguments.device, "cpu (the default), cuda[:N] or opencl[:N]")->type_name("DEVICE");
}

void add_target(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--target", arguments.target,
                  "cpu (the default), cuda, opencl, wgsl, wgsl-f16, or an architecture such as sm_90 or sm_90a")
      ->type_name("TARGET");
}

CLI::Option* add_output(CLI::App& command, Arguments& arguments, const char* purpose) {
  const auto take = [&arguments](const std::string& path) { arguments.output = unshielded(path); };
  return command.add_option_function<std::string>("-o,--output", take, purpose);
}

void add_run(CLI::App& app, Arguments& arguments) {
  CLI::App& run = *add_command(app, arguments, Command::run, "run", "Run a program, and print or save its results");
  add_program(run, arguments);
  add_device(run, arguments);
  add_output(run, arguments, "Save one result to .npy or .csv, or any number to .npz or .safetensors")
      ->type_name("FILE");
  run.add_flag("--json", arguments.json, "Print a line of JSON for each result");
  run.add_flag("--check", arguments.check, "Compare with the slow reference interpreter");
}

Stage stage_named(const std::string& name) {
  const std::map<std::string, Stage> stages = {{"ir", Stage::ir},         {"plan", Stage::plan},
                                               {"tiles", Stage::tiles},   {"loops", Stage::loops},
                                               {"source", Stage::source}, {"asm", Stage::assembly}};
  if (!stages.contains(name)) refuse("unknown stage '{}': choose ir, plan, tiles, loops, source or asm", name);
  return stages.at(name);
}

void add_dump(CLI::App& app, Arguments& arguments) {
  CLI::App& dump = *add_command(app, arguments, Command::dump, "dump", "Print a stage of compilation; needs no GPU");
  add_program(dump, arguments);
  add_target(dump, arguments);
  dump.add_option_function<std::string>(
          "--stage", [&arguments](const std::string& name) { arguments.stage = stage_named(name); },
          "ir, plan, tiles, loops, source (the default: LLVM IR, CUDA C++, OpenCL C or WGSL) or asm")
      ->type_name("STAGE");
}

void add_explain(CLI::App& app, Arguments& arguments) {
  CLI::App& explain =
      *add_command(app, arguments, Command::explain, "explain", "Draw a program's structure, and list its steps");
  add_program(explain, arguments);
  add_target(explain, arguments);
  explain.add_flag("--json", arguments.json, "Print the steps and totals as JSON");
}

void add_bench(CLI::App& app, Arguments& arguments) {
  CLI::App& bench = *add_command(app, arguments, Command::bench, "bench", "Time a program, beside a plain copy");
  add_program(bench, arguments);
  add_device(bench, arguments);
  bench.add_flag("--json", arguments.json, "Print the figures as JSON");
}

void add_export(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      *add_command(app, arguments, Command::export_code, "export", "Write a C function that needs no tensorc");
  add_program(command, arguments);
  command
      .add_option(
          "--target", arguments.target,
          "cpu (this one: the default), x86-64, x86-64-v3, x86-64-v4, aarch64, or a GPU such as sm_90 or sm_90a")
      ->type_name("TARGET");
  command.add_option("--name", arguments.name, "The function's name")
      ->required()
      ->transform(unshielded)
      ->type_name("NAME");
  add_output(command, arguments, "Where NAME.h and NAME.o or NAME.cu go")->required()->type_name("FOLDER");
  command.add_flag_callback(
      "--no-blas", [&arguments] { arguments.library_calls = false; }, "Generate kernels for products too");
}

}  // namespace

std::optional<Arguments> parse_arguments(std::vector<std::string> words) {
  Arguments arguments;
  CLI::App app("A JIT compiler for tensor expressions, for CPUs and GPUs.", "tensorc");
  app.set_version_flag("--version", fmt::format("tensorc {}", version()), "Print the version");
  add_run(app, arguments);
  add_dump(app, arguments);
  add_explain(app, arguments);
  add_bench(app, arguments);
  add_export(app, arguments);
  add_command(app, arguments, Command::ops, "ops", "List the ops of the language");
  add_command(app, arguments, Command::devices, "devices", "List the devices that can run programs");
  add_command(app, arguments, Command::cache, "cache", "Describe the disk cache of compiled kernels")
      ->add_flag("--clear", arguments.clear, "Remove its entries first");
  app.require_subcommand(0, 1)->footer(examples);

  std::ranges::for_each(words, shield);
  std::ranges::reverse(words);  // As CLI11 wants them.
  try {
    app.parse(words);
    if (app.get_subcommands().empty()) refuse("a command is needed\n\n{}", app.help());
    return arguments;
  } catch (const CLI::CallForVersion& answer) {
    print(answer.what());
  } catch (const CLI::CallForHelp&) {
    print(app.help());
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> commands = app.get_subcommands();
    refuse("{}\nSee 'tensorc {}--help'.", error.what(), commands.empty() ? "" : commands.front()->get_name() + " ");
  }
  return std::nullopt;
}

}  // namespace tensorc::cli
