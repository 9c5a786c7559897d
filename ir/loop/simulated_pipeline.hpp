#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "ir/loop/lanes.hpp"
#include "ir/loop/simulated_memory.hpp"

namespace tensorc::ir::loop {

/// Takes the statements of a pipeline for one subgroup.
class SimulatedPipeline {
 public:
  /// These give the registers of a member of the subgroup.
  struct Registers {
    std::function<std::int64_t(int member, ValueId)> integer;
    std::function<Lane*(int member, VariableId)> variable;
  };

  SimulatedPipeline(const Kernel& kernel, SimulatedMemory& memory, int subgroup, Registers registers);

  /// Returns false if the subgroup has to wait, and must try again later.
  bool take(const PipelineStatement& statement);
  /// Throws if products have the variable.
  void check_free(VariableId variable) const;

 private:
  void run(const Arrive& arrive);
  void run(const ArriveAfterCopies& arrive);
  void run(const BoxCopy& copy);
  void run(const ProxyFence& fence);
  void run(const StartProducts& start);
  void run(const WaitProducts& wait);

  bool is_enabled(int member, const Access& access) const;
  SharedPlace place_of(int member, const Access& access) const;
  /// A place that all members must agree on.
  SharedPlace common_place(const Access& access) const;
  void copy_box(int member, const BoxCopy& copy);
  /// 16 terms for each of `count` rows or columns, from `first` on.
  std::vector<double> read_panels(const PanelOperand& operand, int first, int count);
  std::vector<double> read_words(const std::vector<VariableId>& words, DType factors) const;
  void multiply(const GroupProduct& product);
  std::vector<Lane*> lanes_of(int member, const std::vector<VariableId>& variables) const;

  const Kernel& kernel_;
  SimulatedMemory& memory_;
  int subgroup_;
  Registers registers_;
  std::deque<std::vector<SharedPlace>> reads_;  ///< Of each batch that has not been waited for.
  std::int64_t batches_ = 0;
  std::vector<std::int64_t> holders_;  ///< For each variable, the batch that has it, counted from 1; or 0.
};

}  // namespace tensorc::ir::loop
