#pragma once

// The ways in and out of the Python interpreter.

#include <array>
#include <string>
#include <utility>

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include "tensorc/internal.hpp"

namespace tensorc::python {

namespace nb = nanobind;

/// Before 3.14, Python ends a daemon thread that wants the GIL during shutdown by unwinding it, which would run our
/// destructors without the GIL. This parks the thread instead, as later versions do.
template <typename Action>
auto parking_at_shutdown(const Action& action) {
  try {
    return action();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() { restore(state_); }

 private:
  // Inlined into a destructor, its handler would count as unreachable.
  [[gnu::noinline]] static void restore(PyThreadState* state) {
    parking_at_shutdown([&] { PyEval_RestoreThread(state); });
  }

  PyThreadState* state_ = PyEval_SaveThread();
};

class WithGil {
 public:
  WithGil() = default;
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = parking_at_shutdown(PyGILState_Ensure);
};

/// Runs the handlers of the signals that have come, and throws what they raise. Python has them only on its main
/// thread.
inline void handle_signals() {
  if (gettid() != getpid()) return;
  const WithGil gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Ctrl-C stops a long call on the CPU within `action`.
template <typename Action>
auto without_gil(const Action& action) {
  const internal::Interruptible by_signals(handle_signals);
  const WithoutGil released;
  return action();
}

/// Calls Python with objects as positional arguments.
template <typename... Objects>
nb::object invoke(nb::handle callable, const Objects&... arguments) {
  // A bound method may put its `self` in the spare first slot.
  std::array<PyObject*, 1 + sizeof...(Objects)> slots{nullptr, arguments.ptr()...};
  PyObject* result = parking_at_shutdown([&] {
    return PyObject_Vectorcall(callable.ptr(), slots.data() + 1, sizeof...(Objects) | PY_VECTORCALL_ARGUMENTS_OFFSET,
                               nullptr);
  });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// One item of a tuple, without the checks of `nb::tuple`.
inline nb::handle item(nb::handle tuple, Py_ssize_t position) { return PyTuple_GET_ITEM(tuple.ptr(), position); }

}  // namespace tensorc::python
