#pragma once

#include <string_view>

#include "tensorc/descriptor.hpp"

namespace tensorc::cli {

/// Steps through text in Python's notation: a literal, a shape or the header of a .npy file. Skips blanks.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  /// Takes `symbol` if it comes next.
  bool accept(char symbol);
  void expect(char symbol);
  void expect_end();

  /// Takes all before the next comma, colon or bracket.
  std::string_view word();

  /// Takes a string in either kind of quotes, and returns what is between them.
  std::string_view quoted();

  /// Takes extents and the bracket that closes them: `2, 3)`.
  Shape shape(char close);

  /// Calls `item` for each entry of a list, and takes the bracket that closes it. A last comma is allowed.
  template <class Item>
  void list(char close, const Item& item) {
    while (!accept(close)) {
      item();
      if (!accept(',')) return expect(close);
    }
  }

 private:
  void skip_blanks();
  [[noreturn]] void expected(std::string_view what) const;

  std::string_view rest_;
};

}  // namespace tensorc::cli
