#pragma once

// The one list of what each part of a plan holds, other than its kernels and its texts for people.
//
// `for_members(visit, a, b...)` takes parts of one kind, whatever their types of numbers. It calls
// `visit(name, a.member, b.member...)` for each member.

#include <type_traits>

#include "compiler/plan/plan.hpp"

namespace tensorc::compiler {

template <typename Part, template <typename> class Kind>
concept PartOfKind =
    std::same_as<std::remove_const_t<Part>, Kind<std::int64_t>> || std::same_as<std::remove_const_t<Part>, Kind<Size>>;

void for_members(const auto& visit, PartOfKind<BasicAddress> auto&... parts) {
  visit("base", parts.base...);
  visit("position", parts.position...);
  visit("offset", parts.offset...);
}

void for_members(const auto& visit, PartOfKind<BasicLaunch> auto&... parts) {
  visit("kernel", parts.kernel...);
  visit("arguments", parts.arguments...);
  visit("sizes", parts.sizes...);
  visit("blocks", parts.blocks...);
}

void for_members(const auto& visit, PartOfKind<BasicMatrix> auto&... parts) {
  visit("address", parts.address...);
  visit("leading", parts.leading...);
  visit("form", parts.form...);
  visit("part", parts.part...);
}

void for_members(const auto& visit, PartOfKind<BasicBatchAxis> auto&... parts) {
  visit("count", parts.count...);
  visit("a", parts.a...);
  visit("b", parts.b...);
  visit("c", parts.c...);
}

void for_members(const auto& visit, PartOfKind<BasicGemm> auto&... parts) {
  visit("dtype", parts.dtype...);
  visit("m", parts.m...);
  visit("n", parts.n...);
  visit("k", parts.k...);
  visit("a", parts.a...);
  visit("b", parts.b...);
  visit("c", parts.c...);
  visit("alpha", parts.alpha...);
  visit("beta", parts.beta...);
  visit("scales", parts.scales...);
  visit("batch", parts.batch...);
  visit("tf32", parts.tf32...);
  visit("widens", parts.widens...);
}

void for_members(const auto& visit, PartOfKind<BasicLibraryCall> auto&... parts) {
  visit("routine", parts.routine...);
  visit("dtype", parts.dtype...);
  visit("m", parts.m...);
  visit("n", parts.n...);
  visit("a", parts.a...);
  visit("b", parts.b...);
  visit("c", parts.c...);
  visit("batch", parts.batch...);
  visit("unit", parts.unit...);
  visit("has_vectors", parts.has_vectors...);
}

void for_members(const auto& visit, PartOfKind<BasicFill> auto&... parts) {
  visit("address", parts.address...);
  visit("bytes", parts.bytes...);
}

void for_members(const auto& visit, PartOfKind<BasicCheck> auto&... parts) {
  visit("address", parts.address...);
  visit("demand", parts.demand...);
  visit("falls_back", parts.falls_back...);
}

void for_members(const auto& visit, PartOfKind<BasicStep> auto&... parts) {
  visit("action", parts.action...);
  visit("flops", parts.flops...);
  visit("bytes", parts.bytes...);
}

void for_members(const auto& visit, PartOfKind<BasicPlan> auto&... parts) {
  visit("inputs", parts.inputs...);
  visit("outputs", parts.outputs...);
  visit("workspace_bytes", parts.workspace_bytes...);
  visit("steps", parts.steps...);
  visit("workspace_buffers", parts.workspace_buffers...);
  visit("first_overwrite", parts.first_overwrite...);
}

}  // namespace tensorc::compiler
