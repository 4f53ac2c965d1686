#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <string_view>

// The module `waypost._native`. What users call is the Python around it; see _native.pyi.
namespace waypost::python {

namespace nb = nanobind;

void bind_run(nb::module_& module);
void bind_reader(nb::module_& module);

/// One line on stderr.
void warn(std::string_view line);

/// Lets other threads run meanwhile.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  ~WithoutGil() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      // Python is exiting, and ends a daemon thread by unwinding it, which would abort the process
      // here. Python 3.14 parks the thread, and so does this.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

}  // namespace waypost::python
