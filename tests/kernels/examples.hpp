#pragma once

// Small programs and what they give, run by the reference interpreter. They may use these inputs:
//
//     A  f32[2,3]    1 2 3 / 4 5 6          S  f32[3,3]  1 to 9         X  i32[2,3,2]  0 to 11
//     v  f32[3]      1 2 3                  p  i32[3]    7 -2 1         m  bool[3]     True False True
//     z  c64[2]      1+2j 3-1j              s  f32[]     2              E  f32[0,3]
//     N  f32[2,2]    1 nan / 2 3

#include <initializer_list>
#include <string>
#include <string_view>

#include "ir/tensor/program.hpp"

namespace tensorc::testing {

struct Expectation {
  std::string_view program;
  std::string_view expected;
};

ir::Program traced_example(std::string_view program);

/// Such as "f32[2] 1 0.5; bool[] True", with floats to five digits.
std::string results_of_example(std::string_view program);

/// The message of the user's fault that the program has, or "" if it has none.
std::string fault_of_example(std::string_view program);

/// Each program must give just its `expected` results.
void check_results(std::initializer_list<Expectation> examples);
/// Each program's results must have these types, such as "f32 i64".
void check_types(std::initializer_list<Expectation> examples);
/// Each program's fault must mention `expected`.
void check_faults(std::initializer_list<Expectation> examples);

}  // namespace tensorc::testing
