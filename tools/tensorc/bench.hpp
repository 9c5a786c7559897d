#pragma once

#include "tools/tensorc/job.hpp"

namespace tensorc::cli {

struct Speed {
  double compile_ms;     ///< The first call.
  double median_us;      ///< A later one, which allocates its results.
  double gb_per_s;       ///< Of the bytes that the plan must read and write.
  double gflop_per_s;    ///< Of the operations that the plan executes.
  double copy_gb_per_s;  ///< Read and written by a plain copy as large as the job's largest tensor.
};

Speed measure_speed(const Job& job, Device device);

}  // namespace tensorc::cli
