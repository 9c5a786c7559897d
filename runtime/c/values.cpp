// <tensorc/builder.h>: making and reading the values that ops take.

#include <complex>
#include <optional>
#include <utility>

#include "kernels/argument.hpp"
#include "runtime/c/builder.hpp"

namespace tensorc::runtime::c {
namespace {

template <typename T>
T value_as(tensorc_value value, std::string_view role) {
  const kernels::Value& given = plain_value(value, role);
  if (std::optional<T> converted = kernels::Argument<T>::read(given)) return std::move(*converted);
  fail("{} must be {}, but is {}", role, kernels::Argument<T>::kind(), to_string(given));
}

const kernels::Tuple& items_in(tensorc_value tuple) {
  const kernels::Value& given = plain_value(tuple, "`tuple`");
  if (const auto* items = given.get_if<kernels::Tuple>()) return *items;
  fail("only a tuple has items, and this is {}", to_string(given));
}

AdvancedSubscript subscript_in(tensorc_value value) {
  constexpr std::string_view role = "a subscript";
  if (const auto* slice = std::get_if<Slice>(&content_of(value, role))) return *slice;
  if (std::holds_alternative<Ellipsis>(value->content)) return Ellipsis{};
  const auto given = value_as<std::optional<std::variant<std::int64_t, Expr>>>(value, role);
  if (!given) return NewAxis{};
  return std::visit([](const auto& held) { return AdvancedSubscript(held); }, *given);
}

std::vector<AdvancedSubscript> subscripts_in(const tensorc_value* values, std::size_t count) {
  std::vector<AdvancedSubscript> subscripts;
  for (const tensorc_value each : array_of(values, count, "subscripts")) subscripts.push_back(subscript_in(each));
  return subscripts;
}

template <typename Number>
tensorc_value add_number(tensorc_builder* builder, Number number) {
  return add_node(builder, [&] { return kernels::Value{Expr(number)}; });
}

}  // namespace

const NodeContent& content_of(tensorc_value value, std::string_view role) {
  if (value == nullptr) fail("{} is null", role);
  if (value->trace != kernels::current_trace()) fail("{} belongs to another body, or to another thread", role);
  if (const auto* fault = std::get_if<std::exception_ptr>(&value->content)) std::rethrow_exception(*fault);
  return value->content;
}

const kernels::Value& plain_value(tensorc_value value, std::string_view role) {
  const NodeContent& content = content_of(value, role);
  if (const auto* plain = std::get_if<kernels::Value>(&content)) return *plain;
  if (const auto* keyword = std::get_if<KeywordArgument>(&content))
    fail("{} has the keyword '{}', which only an op's argument may have", role, keyword->name);
  fail("{} is a slice or an ellipsis, which only a subscript may be", role);
}

const Expr& tensor_in(tensorc_value value, std::string_view role) {
  const kernels::Value& given = plain_value(value, role);
  if (const Expr* tensor = given.get_if<Expr>()) return *tensor;
  fail("{} must be a tensor or a number, but is {}", role, to_string(given));
}

}  // namespace tensorc::runtime::c

namespace tc = tensorc;
namespace c = tensorc::runtime::c;

tensorc_value tensorc_bool(tensorc_builder* builder, int32_t truth) { return c::add_number(builder, truth != 0); }
tensorc_value tensorc_int(tensorc_builder* builder, int64_t number) { return c::add_number(builder, number); }
tensorc_value tensorc_uint(tensorc_builder* builder, uint64_t number) { return c::add_number(builder, number); }
tensorc_value tensorc_float(tensorc_builder* builder, double number) { return c::add_number(builder, number); }

tensorc_value tensorc_complex(tensorc_builder* builder, double real, double imaginary) {
  return c::add_number(builder, std::complex(real, imaginary));
}

tensorc_value tensorc_string(tensorc_builder* builder, const char* text) {
  return c::add_node(builder, [&] { return tc::kernels::Value{std::string(&c::required(text, "text"))}; });
}

tensorc_value tensorc_dtype(tensorc_builder* builder, DLDataType dtype) {
  return c::add_node(builder, [&] { return tc::kernels::Value{c::dtype_of(dtype)}; });
}

tensorc_value tensorc_none(tensorc_builder* builder) {
  return c::add_node(builder, [] { return tc::kernels::Value{}; });
}

tensorc_value tensorc_keyword(tensorc_builder* builder, const char* name, tensorc_value value) {
  return c::add_node(builder, [&] {
    if (c::required(name, "name") == '\0') tc::fail("a keyword is empty");
    return c::KeywordArgument{name, c::plain_value(value, fmt::format("the value of '{}'", name))};
  });
}

tensorc_value tensorc_tuple(tensorc_builder* builder, const tensorc_value* items, size_t count) {
  return c::add_node(builder, [&] {
    tc::kernels::Tuple tuple;
    for (const tensorc_value item : c::array_of(items, count, "items"))
      tuple.push_back(c::plain_value(item, "an item of a tuple"));
    return tc::kernels::Value{std::move(tuple)};
  });
}

tensorc_value tensorc_item(tensorc_builder* builder, tensorc_value tuple, int64_t position) {
  return c::add_node(builder, [&] {
    const tc::kernels::Tuple& items = c::items_in(tuple);
    const int64_t count = std::ssize(items);
    if (position < -count || position >= count) tc::fail("a tuple of {} has no item {}", count, position);
    return items[position < 0 ? position + count : position];
  });
}

tensorc_value tensorc_subscript(tensorc_builder* builder, tensorc_value tensor, const tensorc_value* subscripts,
                                size_t count) {
  return c::add_node(builder, [&] {
    const tc::Expr& whole = c::tensor_in(tensor, "what is subscripted");
    return tc::kernels::Value{whole[c::subscripts_in(subscripts, count)]};
  });
}

tensorc_value tensorc_assign(tensorc_builder* builder, tensorc_value tensor, const tensorc_value* subscripts,
                             size_t count, tensorc_value values) {
  return c::add_node(builder, [&] {
    const tc::Expr& whole = c::tensor_in(tensor, "what is assigned to");
    return tc::kernels::Value{
        tc::assigned(whole, c::subscripts_in(subscripts, count), c::tensor_in(values, "`values`"))};
  });
}

tensorc_value tensorc_slice(tensorc_builder* builder, tensorc_value start, tensorc_value stop, tensorc_value step) {
  return c::add_node(builder, [&] {
    return tc::Slice{c::value_as<std::optional<tc::Size>>(start, "a slice's start"),
                     c::value_as<std::optional<tc::Size>>(stop, "a slice's stop"),
                     c::value_as<std::optional<int64_t>>(step, "a slice's step").value_or(1)};
  });
}

tensorc_value tensorc_ellipsis(tensorc_builder* builder) {
  return c::add_node(builder, [] { return tc::Ellipsis{}; });
}

tensorc_value tensorc_extent(tensorc_builder* builder, tensorc_value tensor, int32_t axis) {
  return c::add_node(builder, [&] {
    const tc::Expr& whole = c::tensor_in(tensor, "`tensor`");
    if (axis < -whole.rank() || axis >= whole.rank()) tc::fail("{} has no axis {}", tc::kernels::describe(whole), axis);
    return tc::kernels::Value{tc::Expr(whole.extents()[axis < 0 ? axis + whole.rank() : axis])};
  });
}

tensorc_value tensorc_fault(tensorc_builder* builder, tensorc_status status, const char* message) {
  return c::add_node(builder, [&] {
    return std::make_exception_ptr(tc::Error(&c::required(message, "message"), c::kind_of_status(status)));
  });
}

tensorc_status tensorc_value_status(tensorc_value value) {
  return c::guarded([&] { c::content_of(value, "`value`"); });
}

tensorc_status tensorc_value_dtype(tensorc_value tensor, DLDataType* dtype) {
  return c::guarded([&] { c::required(dtype, "dtype") = c::to_dlpack(c::tensor_in(tensor, "`tensor`").dtype()); });
}

tensorc_status tensorc_value_rank(tensorc_value tensor, int32_t* rank) {
  return c::guarded([&] { c::required(rank, "rank") = c::tensor_in(tensor, "`tensor`").rank(); });
}

tensorc_status tensorc_value_shape(tensorc_value tensor, const int64_t** shape) {
  return c::guarded([&] { c::required(shape, "shape") = c::tensor_in(tensor, "`tensor`").shape().data(); });
}

tensorc_status tensorc_value_item_count(tensorc_value tuple, size_t* count) {
  return c::guarded([&] { c::required(count, "count") = c::items_in(tuple).size(); });
}
