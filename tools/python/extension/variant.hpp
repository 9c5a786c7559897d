#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "tensorc/function.hpp"
#include "tools/python/extension/operands.hpp"

namespace tensorc::python {

/// Python's integers, by their positions among the inputs.
using Integers = std::map<std::size_t, std::variant<std::int64_t, std::uint64_t>>;
/// The dynamic axes of inputs, by their names.
using NamedAxes = std::map<std::string, std::vector<std::string>>;

/// The results as the body gave them, by `Variant::packer_for`.
nb::object packed(nb::handle packer, const nb::tuple& results);

/// A function for one way of calling it: which inputs are named, and the form of each. The GIL guards it.
class Variant {
 public:
  /// `owner` is the Python object that holds this. To count a reference to it would make a cycle. `literals`
  /// take the place of their inputs.
  Variant(nb::handle owner, std::string forms, std::vector<std::string> keywords, const std::vector<std::string>& names,
          const Options& options, Integers literals, const NamedAxes& dynamic_axes);
  Variant(const Variant&) = delete;
  Variant& operator=(const Variant&) = delete;

  const Function& function() const { return function_; }

  /// What nests the results of a call that has been traced, or None for a lone one.
  nb::handle packer_for(const Operands& operands) const;

  /// Results come from tensorc's pool, since fresh pages cost more than most kernels.
  nb::object call_on_cpu(const Operands& operands) const;
  /// The arrays are on the CPU, and are copied to `device` and back.
  nb::object call_through(Device device, const Operands& operands) const;
  /// All memory is the framework's own, so its rules for streams and graphs hold.
  nb::object call_on_gpu(Operands& operands);

 private:
  /// A result on a GPU, and a callable that allocates one.
  struct Blueprint {
    Descriptor layout;
    nb::object factory;
  };
  using Blueprints = std::shared_ptr<const std::vector<Blueprint>>;

  std::vector<Expr> trace(const std::vector<Expr>& given);

  /// The results as the body gave them. `result` makes each from its position.
  template <typename Result>
  nb::object pack(const Operands& operands, std::size_t count, const Result& result) const;
  nb::object hand_over(std::vector<Tensor> results, const Operands& operands) const;

  void launch_into_outputs(Operands& operands) const;
  /// The size of a block-sparse result is known only once the call has been planned.
  nb::object call_with_blocks_on_gpu(Operands& operands) const;
  /// Null if an input or a result has blocks.
  Blueprints blueprints_for(const Operands& operands);
  Blueprints make_blueprints(const Operands& operands) const;

  nb::handle owner_;
  std::string forms_;
  std::vector<std::string> keywords_;
  Integers literals_;
  Function function_;
  /// That of the first trace, and by signature any that differ.
  nb::object packer_;
  std::unordered_map<std::string, nb::object> other_packers_;
  std::unordered_map<std::string, Blueprints> blueprints_;
  std::string latest_key_;  ///< Kept for its capacity, so that a warm call allocates no key.
};

}  // namespace tensorc::python
