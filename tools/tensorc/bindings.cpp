#include "tools/tensorc/bindings.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "tools/tensorc/files/file_names.hpp"
#include "tools/tensorc/input.hpp"
#include "tools/tensorc/io.hpp"

namespace tensorc::cli {
namespace {

void add_named(std::map<std::string, std::string>& texts, const std::string& binding,
               const std::vector<std::string>& names) {
  const std::size_t equals = binding.find('=');
  if (equals == std::string::npos && file_exists(binding) && !names.empty())
    refuse("expected NAME=INPUT, not '{0}': give the file a name, as in {1}={0}", binding, names.front());
  if (equals == 0 || equals == std::string::npos) {
    refuse("expected NAME=INPUT, not '{}'; quote a program or a literal that has spaces", binding);
  }
  const std::string name = binding.substr(0, equals);
  if (names.empty()) refuse("unknown input '{}': the program has no inputs", name);
  if (std::ranges::count(names, name) == 0) {
    refuse("unknown input '{}': the program reads {}", name, fmt::join(names, ", "));
  }
  if (!texts.emplace(name, binding.substr(equals + 1)).second) refuse("input '{}' is given twice", name);
}

[[noreturn]] void refuse_missing(const std::vector<std::string>& missing, const internal::Program& program,
                                 const std::vector<ArchiveOfInputs>& archives) {
  std::string advice;
  for (const ArchiveOfInputs& archive : archives) advice += "; " + archive.description();
  const auto index = std::ranges::find_first_of(missing, program.like_indices);
  if (index != missing.end()) advice += fmt::format(". To sum over '{0}' instead, write sum[{0}](...)", *index);
  refuse("missing input '{0}': give it as in {1}=a.npy, {1}=[1,2] or {1}=f32[4,4]{2}", fmt::join(missing, "', '"),
         missing.front(), advice);
}

}  // namespace

std::map<std::string, std::string> match_bindings(const std::vector<std::string>& bindings,
                                                  const internal::Program& program) {
  std::map<std::string, std::string> texts;
  std::vector<ArchiveOfInputs> archives;
  for (const std::string& binding : bindings) {
    if (const std::optional<ArchiveOfInputs> archive = ArchiveOfInputs::open(binding)) {
      archives.push_back(*archive);
    } else {
      add_named(texts, binding, program.input_names);
    }
  }
  std::vector<std::string> missing;
  for (const std::string& name : program.input_names) {
    if (texts.contains(name)) continue;
    for (const ArchiveOfInputs& archive : archives) {
      const std::optional<std::string> text = archive.input_named(name);
      if (text && !texts.emplace(name, *text).second)
        refuse("input '{0}' is both {1} and {2}: choose one, as in {0}={2}", name, texts.at(name), *text);
    }
    if (!texts.contains(name)) missing.push_back(name);
  }
  if (!missing.empty()) refuse_missing(missing, program, archives);
  return texts;
}

}  // namespace tensorc::cli
