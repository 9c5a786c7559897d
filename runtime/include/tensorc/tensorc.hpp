#pragma once

// The C++ API, but for <tensorc/codegen.hpp>, <tensorc/opencl.hpp> and <tensorc/views.hpp>.

#include "tensorc/block_sparse.hpp"
#include "tensorc/csr.hpp"
#include "tensorc/descriptor.hpp"
#include "tensorc/device.hpp"
#include "tensorc/disk_cache.hpp"
#include "tensorc/dtype.hpp"
#include "tensorc/eager.hpp"
#include "tensorc/error.hpp"
#include "tensorc/expr.hpp"
#include "tensorc/function.hpp"
#include "tensorc/jit.hpp"
#include "tensorc/memory.hpp"
#include "tensorc/ops.hpp"
#include "tensorc/options.hpp"
#include "tensorc/print.hpp"
#include "tensorc/tensor.hpp"
#include "tensorc/version.hpp"
