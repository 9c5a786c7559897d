#pragma once

// What the handles of <tensorc/builder.h> hold.

#include <cstdint>
#include <deque>
#include <exception>
#include <string>
#include <string_view>
#include <variant>

#include "kernels/node.hpp"
#include "kernels/value.hpp"
#include "runtime/c/boundary.hpp"
#include "tensorc/builder.h"

namespace tensorc::runtime::c {

struct KeywordArgument {
  std::string name;
  kernels::Value value;
};

/// An exception is a fault.
using NodeContent = std::variant<kernels::Value, KeywordArgument, Slice, Ellipsis, std::exception_ptr>;

}  // namespace tensorc::runtime::c

struct tensorc_node {  // NOLINT(readability-identifier-naming)
  tensorc::runtime::c::NodeContent content;
  std::uint64_t trace = tensorc::kernels::current_trace();
};

struct tensorc_builder {           // NOLINT(readability-identifier-naming)
  std::deque<tensorc_node> nodes;  ///< They never move.
  std::uint64_t trace = tensorc::kernels::current_trace();
};

namespace tensorc::runtime::c {

// In these, `role` names the value in messages. They throw what a fault holds.

const NodeContent& content_of(tensorc_value value, std::string_view role);
/// Refuses what may only be a keyword argument or a subscript.
const kernels::Value& plain_value(tensorc_value value, std::string_view role);
const Expr& tensor_in(tensorc_value value, std::string_view role);

/// A new value with the content that `make` returns, or a fault if that throws.
template <typename Make>
tensorc_value add_node(tensorc_builder* builder, const Make& make) noexcept {
  tensorc_value added = nullptr;
  guarded([&] {
    if (required(builder, "builder").trace != kernels::current_trace())
      fail("a builder serves only its own body, on that body's thread");
    try {
      added = &builder->nodes.emplace_back(tensorc_node{make()});
    } catch (...) {
      added = &builder->nodes.emplace_back(tensorc_node{std::current_exception()});
    }
  });
  return added;
}

}  // namespace tensorc::runtime::c
