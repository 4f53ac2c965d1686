// What the files of the extension module `waypost._native` share. module.cpp defines the module and
// its free functions, run_binding.cpp binds logging, rich_binding.cpp the encoders of charts, and
// reader_binding.cpp reading. Users call only the Python package around the module. Declare each
// new binding in waypost/_native.pyi too.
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

#include <waypost/artifacts.hpp>

namespace waypost::python {

namespace nb = nanobind;

void bind_run(nb::module_& module);
void bind_reader(nb::module_& module);
void bind_rich_formats(nb::module_& module);
void bind_interpreter_hooks(nb::module_& module);

/// Prints one line on stderr, with Waypost's prefix. It does not need the GIL.
void warn(std::string_view line);

/// Releases the GIL until the end of the scope, in which no Python object may be touched. Unlike
/// nanobind's own guard, it is safe in a daemon thread while Python exits.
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

/// Returns the fields of Python's `Artifact`, with the metadata as JSON.
inline nb::object artifact_fields(const Artifact& one) {
  return nb::make_tuple(one.name, one.type, one.digest, one.path, one.aliases, one.metadata.json());
}

}  // namespace waypost::python
