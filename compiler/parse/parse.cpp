#include "compiler/parse/parse.hpp"

#include <memory>

#include "compiler/parse/evaluate.hpp"
#include "compiler/parse/grammar.hpp"
#include "compiler/parse/resolve.hpp"

namespace tensorc::compiler {

ParsedProgram parse(std::string_view text) {
  const auto program = std::make_shared<syntax::Program>(syntax::Program{Source(text)});
  program->statements = read_statements(program->source);
  return {resolve(*program), [program](const std::vector<Expr>& inputs) { return evaluate(*program, inputs); }};
}

}  // namespace tensorc::compiler
