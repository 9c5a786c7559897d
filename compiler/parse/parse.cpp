#include "compiler/parse/parse.hpp"

#include <memory>

#include "compiler/parse/evaluate.hpp"
#include "compiler/parse/grammar.hpp"
#include "compiler/parse/resolve.hpp"

namespace tensorc::compiler {

ParsedProgram parse(std::string_view text) {
  const auto program = std::make_shared<syntax::Program>(syntax::Program{Source(text)});
  read_program(*program);
  const InputNames names = resolve(*program);
  return {names.all, [program](const std::vector<Expr>& inputs) { return evaluate(*program, inputs).tensors; },
          [program](const std::vector<Expr>& inputs) { return evaluate(*program, inputs); }, names.like_indices};
}

}  // namespace tensorc::compiler
