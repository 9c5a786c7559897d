// <tensorc/tensorc.h>: what a call would cost.

#include <memory>
#include <utility>

#include "runtime/c/boundary.hpp"

namespace tensorc::runtime::c {
namespace {

static_assert(static_cast<int>(PlanInfo::Step::Kind::kernel) == TENSORC_STEP_KERNEL &&
              static_cast<int>(PlanInfo::Step::Kind::library) == TENSORC_STEP_LIBRARY &&
              static_cast<int>(PlanInfo::Step::Kind::fill) == TENSORC_STEP_FILL &&
              static_cast<int>(PlanInfo::Step::Kind::check) == TENSORC_STEP_CHECK);

/// C costs, with all that they point to.
class OwnedCosts : public tensorc_costs {
 public:
  explicit OwnedCosts(PlanInfo info) : tensorc_costs(), info_(std::move(info)) {
    for (const PlanInfo::Step& step : info_.steps) {
      steps_.push_back(
          {static_cast<std::int32_t>(step.kind), step.name.c_str(), step.reason.c_str(), step.flops, step.bytes});
    }
    for (const tensorc_step_cost& step : steps_) step_addresses_.push_back(&step);
    for (const std::string& identity : info_.identities) identities_.push_back(identity.c_str());
    flops = info_.flops;
    dense_flops = info_.dense_flops;
    bytes = info_.bytes;
    workspace_bytes = info_.workspace_bytes;
    steps = step_addresses_.data();
    step_count = steps_.size();
    identities = identities_.data();
    identity_count = identities_.size();
  }

 private:
  PlanInfo info_;
  std::vector<tensorc_step_cost> steps_;
  std::vector<const tensorc_step_cost*> step_addresses_;
  std::vector<const char*> identities_;
};

}  // namespace
}  // namespace tensorc::runtime::c

namespace tc = tensorc;
namespace c = tensorc::runtime::c;

tensorc_status tensorc_explain(const tensorc_function* function, const DLTensor* inputs, size_t input_count,
                               const char* target, const tensorc_costs** costs) {
  return c::create(costs, "costs", [&] {
    const tc::Function& program = c::required(function, "function").function;
    const std::vector<tc::Descriptor> layouts = c::aligned_descriptors_of(inputs, input_count, "input");
    const auto own_device = [&] { return input_count > 0 ? c::device_of(inputs->device) : tc::Device::cpu(); };
    return std::make_unique<c::OwnedCosts>(program.plan(layouts, target ? target : to_string(own_device())));
  });
}

void tensorc_costs_free(const tensorc_costs* costs) { delete static_cast<const c::OwnedCosts*>(costs); }
