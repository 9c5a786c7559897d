#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "ir/size/polynomial.hpp"
#include "tensorc/size.hpp"

namespace tensorc::ir {
class Symbols;
}  // namespace tensorc::ir

struct tensorc::Size::Form {
  std::shared_ptr<ir::Symbols> symbols;
  ir::Polynomial polynomial;
  alignas(std::atomic_ref<int>::required_alignment) int owners = 1;
};

namespace tensorc::ir {

/// The least and the greatest value that something may have.
struct Bounds {
  std::int64_t least = 0;
  std::int64_t most = 0;
};

/// The symbols of one plan, and the guards that planning has put on them.
///
/// A symbolic size is a polynomial whose unknowns are the symbols, quotients such as `(n + 7) // 8`, and positive
/// parts such as `max(n - 64, 0)`. Proofs may fail for what is true, which costs a guard or a shortcut and no more.
class Symbols : public std::enable_shared_from_this<Symbols> {
 public:
  struct Symbol {
    std::string name;
    std::int64_t example;   ///< Its value in the call that is being planned. All guards hold for it.
    std::int64_t estimate;  ///< The value for which the plan is to be fastest.
    Bounds bounds;
  };

  /// `are_declared` says that the user has named them, and so expects to meet them.
  explicit Symbols(bool are_declared) : are_declared_(are_declared) {}
  bool are_declared() const { return are_declared_; }

  /// All symbols must be added before they are computed with. They are numbered from 0.
  Size add(const Symbol& symbol);
  int count() const { return static_cast<int>(names_.size()); }
  const std::string& name(int symbol) const { return names_[symbol]; }

  /// From here on, sizes that are not provably equal count as different, with no guard, unless one is 0. A trace
  /// may mean anything by a comparison, but passes look for equal sizes only to take shortcuts.
  void end_trace() { is_tracing_ = false; }
  bool is_tracing() const { return is_tracing_; }

  Size size_of(Polynomial polynomial);
  /// Rounds down. The divisor must be positive.
  Polynomial quotient(const Polynomial& dividend, const Polynomial& divisor);
  Polynomial positive_part(const Polynomial& polynomial);

  Bounds bounds(const Polynomial& polynomial) const;
  std::int64_t estimate(const Polynomial& polynomial) const;
  /// Whether it is `>= 0` wherever the guards hold.
  bool proves(const Polynomial& polynomial) const;
  /// These add the guards `polynomial >= 0` and `polynomial != 0`.
  void guard(const Polynomial& polynomial);
  void guard_nonzero(const Polynomial& polynomial);

  /// What the guards have shown a symbol to be, in terms of earlier ones or as a constant.
  std::optional<Polynomial> solution(int symbol) const;

  /// The values of sizes for some values of the symbols.
  class Valuation {
   public:
    Valuation(const Symbols& symbols, std::span<const std::int64_t> values);
    bool passes_guards();
    std::int64_t operator()(const Size& size) {
      return size.is_symbolic() ? of(size.form()->polynomial) : size.example();
    }
    /// A message that names symbols, with their values after it.
    std::string filled_in(const std::string& text) const;

   private:
    std::int64_t of(const Polynomial& polynomial);

    const Symbols& symbols_;
    std::vector<std::optional<std::int64_t>> values_;
  };

  /// These are in the syntax that C and Python share, with `min`, `max`, and `//` for division that rounds down.
  std::string to_string(const Polynomial& polynomial) const;
  std::vector<std::string> guards() const;

 private:
  struct Unknown {
    enum class Kind : std::uint8_t { symbol, quotient, positive_part };

    Kind kind;
    Polynomial operand{};
    Polynomial divisor{};
    std::int64_t example = 0;
    std::int64_t estimate = 0;
    Bounds bounds{};
  };

  Polynomial intern(Unknown unknown);
  std::int64_t example(const Polynomial& polynomial) const;
  bool proves(const Polynomial& polynomial, int& budget) const;

  std::vector<std::string> names_;
  std::vector<Unknown> unknowns_;  ///< Each is made of earlier ones.
  std::map<std::tuple<Unknown::Kind, Polynomial, Polynomial>, int> numbers_;
  /// Guards, and the ranges of the symbols. A key has no constant and no common factor, and its last term is positive.
  std::map<Polynomial, Bounds> limits_;
  std::set<Polynomial> nonzero_;
  bool are_declared_;
  bool is_tracing_ = true;
};

}  // namespace tensorc::ir
