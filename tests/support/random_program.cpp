#include "tests/support/random_program.hpp"

#include "tests/support/programs.hpp"
#include "tests/support/random_draft.hpp"

namespace tensorc::testing {

Example random_example(std::uint64_t seed, TypeFilter favoured) {
  Draft draft(seed, favoured);
  for (int statements = draft.among({1, 1, 2, 2, 2, 3, 3, 4, 5, 6, 7, 8}); statements > 0;) {
    if (draft.try_statement(random_statement)) --statements;
  }

  // Most values that nothing reads become results too, and so do a few that something does.
  Example example{.text = draft.text() + draft.defined().back(), .inputs = {}, .seed = seed};
  for (std::size_t n = 0; n + 1 < draft.defined().size(); ++n) {
    const std::string& name = draft.defined()[n];
    const bool is_read = draft.text().find(name) != draft.text().rfind(name);
    if (draft.percent(is_read ? 12 : 85)) example.text += ", " + name;
  }
  example.inputs = draft.inputs_of(example.text);
  for (const ir::Definition& output : program_of(example.text, example.inputs).outputs) {
    example.outputs.push_back(draft.layout(output.dtype(), output.shape(), false));
  }
  example.options.strict = draft.percent(25);
  return example;
}

}  // namespace tensorc::testing
