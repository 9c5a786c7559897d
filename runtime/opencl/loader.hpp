#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "runtime/system/locks.hpp"
#include "runtime/system/shared_library.hpp"

namespace tensorc::runtime::cl {

/// OpenCL 1.2, through the loader of installable client drivers.
struct Loader {
  SharedLibrary library =
      SharedLibrary::open("libOpenCL.so.1", "OpenCL needs an ICD loader, such as ocl-icd-libopencl1, and a driver");
  int generation = process_generation();

  TENSORC_MEMBER(platforms, clGetPlatformIDs);
  TENSORC_MEMBER(platform_info, clGetPlatformInfo);
  TENSORC_MEMBER(devices, clGetDeviceIDs);
  TENSORC_MEMBER(device_info, clGetDeviceInfo);
  TENSORC_MEMBER(create_context, clCreateContext);
  TENSORC_MEMBER(retain_context, clRetainContext);
  TENSORC_MEMBER(create_queue, clCreateCommandQueue);
  TENSORC_MEMBER(queue_info, clGetCommandQueueInfo);
  TENSORC_MEMBER(finish, clFinish);
  TENSORC_MEMBER(create_buffer, clCreateBuffer);
  TENSORC_MEMBER(buffer_info, clGetMemObjectInfo);
  TENSORC_MEMBER(retain_buffer, clRetainMemObject);
  TENSORC_MEMBER(release_buffer, clReleaseMemObject);
  TENSORC_MEMBER(read, clEnqueueReadBuffer);
  TENSORC_MEMBER(write, clEnqueueWriteBuffer);
  TENSORC_MEMBER(copy, clEnqueueCopyBuffer);
  TENSORC_MEMBER(fill, clEnqueueFillBuffer);
  TENSORC_MEMBER(program_from_source, clCreateProgramWithSource);
  TENSORC_MEMBER(program_from_binary, clCreateProgramWithBinary);
  TENSORC_MEMBER(build, clBuildProgram);
  TENSORC_MEMBER(build_info, clGetProgramBuildInfo);
  TENSORC_MEMBER(program_info, clGetProgramInfo);
  TENSORC_MEMBER(release_program, clReleaseProgram);
  TENSORC_MEMBER(create_kernel, clCreateKernel);
  TENSORC_MEMBER(kernel_info, clGetKernelWorkGroupInfo);
  TENSORC_MEMBER(set_argument, clSetKernelArg);
  TENSORC_MEMBER(launch, clEnqueueNDRangeKernel);
  TENSORC_MEMBER(release_kernel, clReleaseKernel);
};

/// The loader, opened at the first call. Throws if there is none, or if this process was forked after that call.
const Loader& api();

/// Throws unless `status` is success. `action` completes "OpenCL could not".
void check(cl_int status, std::string_view action);

/// Releases an object, unless this process was forked and so no longer has its driver.
struct Release {
  void operator()(cl_mem buffer) const noexcept;
  void operator()(cl_program program) const noexcept;
  void operator()(cl_kernel kernel) const noexcept;
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

/// Calls a function whose last parameter takes its status.
template <typename Create, typename... Arguments>
auto create(std::string_view action, Create function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  const auto handle = function(arguments..., &status);
  check(status, action);
  return handle;
}

/// The answer of one of the `clGet...Info` functions.
template <typename Answer, typename Query, typename... Subjects>
Answer ask(Query query, Subjects... subjects) {
  Answer answer{};
  if constexpr (std::is_same_v<Answer, std::string>) {
    std::size_t bytes = 0;
    check(query(subjects..., 0, nullptr, &bytes), "answer a query");
    answer.resize(bytes);
    check(query(subjects..., bytes, answer.data(), nullptr), "answer a query");
    answer.erase(answer.find_last_not_of(std::string_view(" \n\0", 3)) + 1);
  } else {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): an answer may be a handle
    check(query(subjects..., sizeof answer, static_cast<void*>(&answer), nullptr), "answer a query");
  }
  return answer;
}

}  // namespace tensorc::runtime::cl
