#include "tools/tensorc/json.hpp"

#include <cmath>

#include <nlohmann/json.hpp>

#include "tensorc/internal.hpp"
#include "tools/tensorc/elements.hpp"

namespace tensorc::cli {
namespace {

using Json = nlohmann::ordered_json;

Json element(std::integral auto value) { return value; }

Json element(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value < 0 ? "-inf" : "inf";
  return value;
}

Json element(std::complex<double> value) { return Json::array({element(value.real()), element(value.imag())}); }

/// An integer, unless it is too large for one.
Json count(double value) { return value < 0x1p63 ? Json(std::llround(value)) : Json(value); }

}  // namespace

std::string to_json_line(const Tensor& tensor) {
  Json line = {{"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}, {"data", Json::array()}};
  Json& data = line["data"];
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    data.push_back(std::visit([](auto value) { return element(value); }, element_at(tensor, i)));
  }
  return line.dump();
}

std::string to_json_line(const Speed& speed) {
  const Json line = {{"compile_ms", speed.compile_ms},
                     {"median_us", speed.median_us},
                     {"gb_per_s", speed.gb_per_s},
                     {"gflop_per_s", speed.gflop_per_s},
                     {"copy_gb_per_s", speed.copy_gb_per_s}};
  return line.dump();
}

std::string to_json_line(const PlanInfo& plan) {
  Json steps = Json::array();
  for (const PlanInfo::Step& step : plan.steps) {
    steps.push_back({{"kind", internal::name_of(step.kind)},
                     {"name", step.name},
                     {"reason", step.reason},
                     {"flops", count(step.flops)},
                     {"bytes", count(step.bytes)}});
  }
  const Json line = {{"flops", count(plan.flops)},    {"dense_flops", count(plan.dense_flops)},
                     {"bytes", count(plan.bytes)},    {"workspace_bytes", plan.workspace_bytes},
                     {"identities", plan.identities}, {"steps", steps}};
  return line.dump();
}

}  // namespace tensorc::cli
