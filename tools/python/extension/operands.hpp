#pragma once

#include <exception>
#include <span>
#include <string>
#include <vector>

#include "tensorc/error.hpp"
#include "tools/python/extension/blocks.hpp"
#include "tools/python/extension/framework.hpp"
#include "tools/python/extension/module.hpp"

namespace tensorc::python {

/// How an input's value follows from its memory, as bits. The Python enum `Form` has the same values.
enum Form : std::uint8_t { conjugated = 1, negated = 2, weak = 4 };

bool is_out(nb::handle keyword);

/// Runs `action`, and says which argument any fault is about.
template <typename Action, typename Label>
void blaming(const Label& label, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    throw Error(label() + ": " + error.what(), error.kind());
  } catch (const nb::python_error& error) {
    if (!error.matches(error_type())) throw;
    throw Error(label() + ": " + nb::str(error.value()).c_str());
  }
}

/// The arguments of one call, as tensors. It keeps their memory alive, and must be destroyed with the GIL held.
class Operands {
 public:
  /// A framework has to see a call, but need not see a plan being made.
  enum class Use : std::uint8_t { call, plan };

  /// `keywords` is a dict or null. Its `out`, an array or a sequence of them, gives the outputs. Both must outlive
  /// this.
  Operands(nb::handle positional, nb::handle keywords, Use use = Use::call);

  /// Who is to make the call instead, if an argument is traced, is nested, or is one that its framework must see.
  /// Nothing else is valid then.
  const Framework* diverted_to() const { return diverted_to_; }

  const std::vector<Tensor>& inputs() const { return inputs_; }
  std::vector<Descriptor> input_descriptors() const;
  const std::vector<Tensor>& outputs() const { return outputs_; }
  /// As it was given, or null.
  nb::handle out() const { return out_; }

  /// A `Form` for each input, and the names of the last ones.
  const std::string& forms() const { return forms_; }
  const std::vector<std::string>& keywords() const { return keywords_; }

  /// Those of the first array.
  const Framework& framework() const { return framework_ ? *framework_ : Framework::fallback(); }
  Device device() const { return device_; }

  /// The framework's current one on that device.
  Stream stream() const;
  /// Whether an input is block-sparse.
  bool has_blocks() const { return has_blocks_; }

  /// Whether an input that is no Python number has floats of 64 bits.
  bool has_doubles() const;

  /// The positions of the inputs that are Python's own numbers, if an integer is among them.
  std::span<const std::size_t> numbers_with_integer() const;

  /// Puts the numbers on the device where the arrays are.
  void upload_numbers();

  /// An array that the framework has just allocated, and that the caller keeps alive.
  void add_new_output(nb::handle array, const Descriptor& layout);
  /// Tells the framework that work on all of these has been queued.
  void note_queued() const;

 private:
  void add_keywords();
  void add_input(nb::handle argument, nb::handle keyword);
  void read(nb::handle argument);
  void add_output(nb::handle argument);
  Tensor view_to_write(nb::handle argument);
  /// Asks a `tensorc.BlockSparse` for its view by the method of that name, and keeps the view alive.
  const Blocks& borrow_blocks(nb::handle argument, const char* method);
  /// Whether the other arguments may be anything.
  bool is_decided() const { return diverted_to_ != nullptr && diverted_to_->role != Role::array; }
  nb::list input_arguments() const;
  Tensor view_of_new(nb::handle array, const Descriptor& layout) const;
  /// Checks that it can meet the arrays before it.
  Tensor admit(const Framework& framework, Tensor tensor);

  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  std::vector<nb::object> held_;
  std::vector<std::pair<std::size_t, nb::handle>> numbers_;
  std::vector<std::size_t> python_numbers_;
  std::string forms_;
  std::vector<std::string> keywords_;
  nb::handle positional_;
  nb::handle named_;
  nb::handle out_;
  std::vector<nb::handle> written_;  ///< The outputs' arrays, on a GPU.
  const Framework* checked_ = nullptr;
  const Framework* framework_ = nullptr;
  Device device_;
  const Framework* diverted_to_ = nullptr;
  std::size_t input_count_ = 0;     ///< With those that are not read, once the call is diverted.
  std::exception_ptr first_fault_;  ///< It is none if a later input diverts the call.
  Use use_;
  bool has_blocks_ = false;
};

}  // namespace tensorc::python
