// The two hooks into the interpreter that Python code cannot set without the program noticing: a
// wrapper for `open`, and a trace function for Python 3.10 and 3.11. The Python objects that they
// hold are leaked, since the interpreter may call a hook until it is gone.
#include <string>

#include "agent/python/bindings.hpp"

#if PY_VERSION_HEX < 0x030C0000
#include <frameobject.h>
#endif

namespace waypost::python {
namespace {

PyObject* original_open = nullptr;
PyObject* on_opened = nullptr;

/// Whether this argument of `open` is a descriptor, or a name that may stand for one.
bool may_be_descriptor(PyObject* file) {
  if (PyLong_Check(file)) return true;
  const char* const text = PyUnicode_Check(file) ? PyUnicode_AsUTF8AndSize(file, nullptr) : "";
  PyErr_Clear();
  const std::string_view name = text == nullptr ? "" : text;
  return name.starts_with("/dev/") || name.starts_with("/proc/self/fd/");
}

PyObject* open_and_report(PyObject* /*self*/, PyObject* arguments, PyObject* options) {
  PyObject* const stream = PyObject_Call(original_open, arguments, options);
  if (stream == nullptr) return nullptr;
  PyObject* const file = PyTuple_Size(arguments) > 0 ? PyTuple_GetItem(arguments, 0)
                                                     : PyDict_GetItemString(options, "file");
  if (!may_be_descriptor(file)) return stream;
  PyObject* const result = PyObject_CallFunctionObjArgs(on_opened, file, stream, nullptr);
  Py_DecRef(result == nullptr ? stream : result);
  return result == nullptr ? nullptr : stream;
}

/// Returns a replacement for `open` that calls `listener(file, stream)` if `file` may be a
/// descriptor. Like the original, it adds no frame to a traceback, does not become a method inside
/// a class, and pickles by its name.
nb::object wrap_open(nb::object original, nb::object listener) {
  // A function without a module has no first parameter for one.
  const nb::object signature =
      original.attr("__text_signature__").attr("replace")("$module, /, ", "");
  static const std::string help = "open" + nb::cast<std::string>(signature) + "\n--\n\n" +
                                  nb::cast<std::string>(original.attr("__doc__"));
  static PyMethodDef definition{
      "open", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(open_and_report)),
      METH_VARARGS | METH_KEYWORDS, help.c_str()};
  // The original can then still be pickled too, since `_io` keeps it.
  original.attr("__module__") = "_io";
  original_open = original.release().ptr();
  on_opened = listener.release().ptr();
  return nb::steal(PyCFunction_NewEx(&definition, nullptr, nb::str("io").ptr()));
}

#if PY_VERSION_HEX < 0x030C0000

// These versions call a thread's trace function for every exception, even while the flag that makes
// them trace each line and call is off. With that flag off, code runs at its full speed. Python
// sets it again after each call of the trace function, so it must be cleared from outside one.

PyObject* on_trace_event = nullptr;
/// Whether `on_trace_event` needs further events from this thread.
thread_local bool is_stepping = false;

int trace(PyObject* unused, PyFrameObject* frame, int what, PyObject* argument);

void stop_tracing_lines(PyObject* /*capsule*/ = nullptr) {
  PyThreadState* const thread = PyThreadState_Get();
  if (!is_stepping && thread->c_tracefunc == trace && thread->c_profilefunc == nullptr)
    thread->cframe->use_tracing = 0;
}

/// Arranges for that to be called when a returning frame is freed.
int stop_tracing_after(PyObject* frame) {
  const nb::object own = nb::steal(PyObject_GetAttrString(frame, "f_trace"));
  if (!own.is_valid() || !own.is_none()) return own.is_valid() ? 0 : -1;
  const nb::object capsule = nb::steal(PyCapsule_New(&on_trace_event, nullptr, stop_tracing_lines));
  return capsule.is_valid() ? PyObject_SetAttrString(frame, "f_trace", capsule.ptr()) : -1;
}

int trace(PyObject* /*unused*/, PyFrameObject* frame, int what, PyObject* argument) {
  if (on_trace_event == nullptr || what == PyTrace_CALL || what == PyTrace_LINE) return 0;
  auto* const object = reinterpret_cast<PyObject*>(frame);
  if (what == PyTrace_RETURN && argument != nullptr)
    return is_stepping ? 0 : stop_tracing_after(object);
  if (what != PyTrace_EXCEPTION && !is_stepping) return 0;
  const char* event = what == PyTrace_RETURN ? "unwind" : "opcode";
  if (what == PyTrace_EXCEPTION) event = "exception";
  const nb::object result = nb::steal(PyObject_CallFunction(
      on_trace_event, "OsO", object, event, argument == nullptr ? Py_None : argument));
  if (result.is_valid()) {
    is_stepping = result.ptr() == Py_True;
    return 0;
  }
  // Ctrl-C must reach the program, but a lack of stack or memory must not replace its exception.
  if (PyErr_ExceptionMatches(PyExc_RecursionError) == 0 &&
      PyErr_ExceptionMatches(PyExc_MemoryError) == 0) {
    return -1;
  }
  PyErr_Clear();
  return 0;
}

/// Has `listener(frame, event, argument)` called for this thread's exceptions, and for its opcodes
/// and unwinding frames while the listener returns true. `sys.gettrace()` stays None, because
/// programs take anything else for a debugger. Returns false if another trace function is set.
bool trace_exceptions(nb::handle listener) {
  PyThreadState* const thread = PyThreadState_Get();
  if (on_trace_event != listener.ptr())
    on_trace_event = listener.is_none() ? nullptr : listener.inc_ref().ptr();
  if (thread->c_tracefunc == nullptr && on_trace_event != nullptr) {
    PyEval_SetTrace(trace, nullptr);
    stop_tracing_lines();
  }
  return thread->c_tracefunc == trace;
}

#endif

}  // namespace

void bind_interpreter_hooks(nb::module_& module) {
  module.def("wrap_open", wrap_open);
#if PY_VERSION_HEX < 0x030C0000
  module.def("trace_exceptions", trace_exceptions, nb::arg().none());
#endif
}

}  // namespace waypost::python
