// The hooks into the interpreter that cannot be written in Python without the program noticing: a
// report of new streams, a filter for exception events, and a trace function for Python 3.10
// and 3.11. The Python objects that they hold are leaked, since they may be called until Python is
// gone.
#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

#include "agent/python/bindings.hpp"

#if PY_VERSION_HEX < 0x030C0000
#include <frameobject.h>
#endif

namespace waypost::python {
namespace {

PyObject* on_new_stream = nullptr;

/// The classes in `io` that write to a file, beginning with the one that holds the descriptor.
constexpr std::array stream_classes{"FileIO", "BufferedWriter", "BufferedRandom", "TextIOWrapper"};
/// The name of the first parameter of each.
constexpr std::array source_parameters{"file", "raw", "raw", "buffer"};
std::array<initproc, stream_classes.size()> original_inits{};

/// Whether this argument of `FileIO` is a descriptor, or a name that may stand for one.
bool may_be_descriptor(PyObject* file) {
  if (PyLong_Check(file)) return true;
  const char* const text = PyUnicode_Check(file) ? PyUnicode_AsUTF8AndSize(file, nullptr) : "";
  PyErr_Clear();
  const std::string_view name = text == nullptr ? "" : text;
  return name.starts_with("/dev/") || name.starts_with("/proc/self/fd/");
}

template <std::size_t Class>
int init_and_report(PyObject* stream, PyObject* arguments, PyObject* options) {
  if (original_inits[Class](stream, arguments, options) != 0) return -1;
  // A destructor may open a file while Python takes the listener's module apart.
  if (Py_IsInitialized() == 0) return 0;
  PyObject* const source = PyTuple_Size(arguments) > 0
                               ? PyTuple_GetItem(arguments, 0)
                               : PyDict_GetItemString(options, source_parameters[Class]);
  if (Class == 0 ? !may_be_descriptor(source) : !nb::hasattr(source, "_waypost_descriptor"))
    return 0;
  const nb::object result =
      nb::steal(PyObject_CallFunctionObjArgs(on_new_stream, stream, source, nullptr));
  // Only Ctrl-C and a signal handler's exit may go on to the program.
  if (!result.is_valid() && PyErr_ExceptionMatches(PyExc_Exception) == 0) return -1;
  PyErr_Clear();
  return 0;
}

/// Python does not let these classes' `__init__` be replaced, and a stand-in for a class would fail
/// programs' tests of types and miss the names that they have imported already. The stable ABI can
/// read a type's `tp_init` but hides where it is, so this finds the field by its value.
template <std::size_t Class>
void replace_init() {
  constexpr std::size_t fields_searched = 40;
  const nb::object type = nb::module_::import_("io").attr(stream_classes[Class]);
  if (!type.is_type()) return;
  const auto original = reinterpret_cast<initproc>(
      PyType_GetSlot(reinterpret_cast<PyTypeObject*>(type.ptr()), Py_tp_init));
  const std::span fields(reinterpret_cast<initproc*>(type.ptr()), fields_searched);
  const auto field = std::ranges::find(fields, original);
  if (field != fields.end()) original_inits[Class] = std::exchange(*field, init_and_report<Class>);
}

/// Has `listener(stream, source)` called for each new `FileIO` whose source may be a descriptor,
/// and for each stream that is built on a source with the attribute `_waypost_descriptor`. That
/// covers `open` too, which makes the same objects. Only the first call has an effect.
void report_new_streams(nb::object listener) {
  if (on_new_stream != nullptr) return;
  on_new_stream = listener.release().ptr();
  replace_init<0>();
  replace_init<1>();
  replace_init<2>();
  replace_init<3>();
}

/// Whether this code object is from a file of the program, and not of Python or of a package.
bool is_programs_own(nb::handle code) {
  const nb::object file = nb::steal(PyObject_GetAttrString(code.ptr(), "co_filename"));
  const char* const text = file.is_valid() ? PyUnicode_AsUTF8AndSize(file.ptr(), nullptr) : nullptr;
  PyErr_Clear();
  const std::string_view name = text == nullptr ? "" : text;
  constexpr std::array foreign{"-packages/", "/lib/python3.", "/lib64/python3.", "/lib/python/",
                               "<frozen "};
  return std::ranges::none_of(
      foreign, [&](const char* part) { return name.find(part) != std::string_view::npos; });
}

/// Whether this code has a `try` or a `with`, as far as Python says, and is no generator.
bool is_plain_catcher(nb::handle code) {
  constexpr long generator_flag = 0x20;
  const nb::object flags = nb::getattr(code, "co_flags", nb::none());
  const nb::object handlers = nb::getattr(code, "co_exceptiontable", nb::none());
  return !flags.is_none() && (PyLong_AsLong(flags.ptr()) & generator_flag) == 0 &&
         (handlers.is_none() || PyBytes_Size(handlers.ptr()) > 0);
}

/// Whether `codes`, a dict by `id`, has this code object, or it is a function of the program's that
/// may catch the training's crash. For all other code no Python may run at an exception: that would
/// be slow, and would let a signal handler run while a generator is being freed, where whatever it
/// raises is lost.
bool is_followed(nb::handle codes, nb::handle code) {
  const nb::object key = nb::steal(PyLong_FromVoidPtr(code.ptr()));
  // At the recursion limit even this fails, and a trace function must not throw.
  const int found = key.is_valid() ? PyDict_Contains(codes.ptr(), key.ptr()) : -1;
  if (found < 0) PyErr_Clear();
  return found > 0 || (found == 0 && is_programs_own(code) && is_plain_catcher(code));
}

/// Returns whether a listener's error must reach the program, as Ctrl-C must. A lack of stack or
/// memory must not replace the program's own exception, and is cleared.
bool keep_listeners_error() {
  if (PyErr_ExceptionMatches(PyExc_RecursionError) == 0 &&
      PyErr_ExceptionMatches(PyExc_MemoryError) == 0) {
    return true;
  }
  PyErr_Clear();
  return false;
}

#if PY_VERSION_HEX >= 0x030C0000

/// Returns a callback for `sys.monitoring` that calls `listener(frame, error, offset)` for `codes`.
nb::object filter_events(const nb::dict& codes, const nb::object& listener) {
  return nb::cpp_function([codes, listener](nb::handle code, nb::handle offset, nb::handle error) {
    if (!is_followed(codes, code)) return;
    const nb::object result = nb::steal(PyObject_CallFunctionObjArgs(
        listener.ptr(), PyEval_GetFrame(), error.ptr(), offset.ptr(), nullptr));
    if (!result.is_valid() && keep_listeners_error()) throw nb::python_error();
  });
}

#else

// These versions call a thread's trace function for every exception, even while the flag that makes
// them trace each line and call is off. With that flag off, code runs at its full speed. Python
// sets it again after each call of the trace function, so it must be cleared from outside one.
//
// A thread has only one trace function. If a debugger or a coverage tool sets its own, ours takes
// its place and passes each event on. Their object stays, and is what `sys.gettrace()` returns.

PyObject* on_trace_event = nullptr;
PyObject* traced_codes = nullptr;
/// Whether `on_trace_event` needs further events from this thread.
thread_local bool is_stepping = false;
bool is_stop_pending = false;
/// How often a thread has lost our trace function for long enough to miss an exception.
int gap_count = 0;

/// What a thread knows of the trace function that another tool has set.
struct OtherTracer {
  Py_tracefunc function = nullptr;
  /// The function's first argument. The thread's state owns it.
  PyObject* object = nullptr;
  /// The frame whose event the function is handling.
  PyFrameObject* busy_with = nullptr;
  /// Such a tool overwrites `f_trace`, so the thread stays traced, and returns come as events.
  bool was_ever_set = false;
  /// Whether the thread is meant to have our function.
  bool wants_ours = false;
};
thread_local OtherTracer other_tracer;

int trace(PyObject* object, PyFrameObject* frame, int what, PyObject* argument);

void stop_tracing_lines(PyObject* /*capsule*/ = nullptr) {
  PyThreadState* const thread = PyThreadState_Get();
  if (!is_stepping && !other_tracer.was_ever_set && thread->c_tracefunc == trace &&
      thread->c_profilefunc == nullptr)
    thread->cframe->use_tracing = 0;
}

/// Has that called at the main thread's next call or jump back.
void stop_tracing_soon() {
  const auto stop = [](void* /*unused*/) {
    is_stop_pending = false;
    stop_tracing_lines();
    return 0;
  };
  if (!is_stop_pending) is_stop_pending = Py_AddPendingCall(stop, nullptr) == 0;
}

/// Has it called when a returning frame is freed, which works in any thread.
int stop_tracing_after(PyObject* frame) {
  const nb::object own = nb::steal(PyObject_GetAttrString(frame, "f_trace"));
  if (!own.is_valid() || !own.is_none()) return own.is_valid() ? 0 : -1;
  const nb::object capsule = nb::steal(PyCapsule_New(&on_trace_event, nullptr, stop_tracing_lines));
  return capsule.is_valid() ? PyObject_SetAttrString(frame, "f_trace", capsule.ptr()) : -1;
}

/// Tells `on_trace_event` of an event in followed code, if it has a use for it.
int report_event(PyFrameObject* frame, int what, PyObject* argument) {
  const bool is_return = what == PyTrace_RETURN && argument != nullptr;
  const bool is_leaving = what == PyTrace_RETURN && other_tracer.was_ever_set;
  if (what != PyTrace_EXCEPTION && !is_stepping && !is_leaving) return 0;
  const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  if (!is_followed(traced_codes, code)) return 0;
  const char* event = what == PyTrace_EXCEPTION ? "exception" : "opcode";
  if (what == PyTrace_RETURN) event = is_return ? "return" : "unwind";
  const nb::object result = nb::steal(PyObject_CallFunction(
      on_trace_event, "OsO", frame, event, argument == nullptr ? Py_None : argument));
  if (!result.is_valid()) return keep_listeners_error() ? -1 : 0;
  is_stepping = result.ptr() == Py_True;
  return 0;
}

int pass_event_on(PyObject* object, PyFrameObject* frame, int what, PyObject* argument) {
  OtherTracer& other = other_tracer;
  // A tool may chain to our function too, or put it back with another object.
  if (other.function == nullptr || object != other.object || frame == other.busy_with) return 0;
  if (what == PyTrace_OPCODE && is_stepping) return 0;
  PyFrameObject* const outer = std::exchange(other.busy_with, frame);
  const int status = other.function(object, frame, what, argument);
  other.busy_with = outer;
  return status;
}

int trace(PyObject* object, PyFrameObject* frame, int what, PyObject* argument) {
  if (pass_event_on(object, frame, what, argument) != 0) return -1;
  if (on_trace_event == nullptr || what == PyTrace_CALL || what == PyTrace_LINE) return 0;
  if (other_tracer.was_ever_set) return report_event(frame, what, argument);
  if (what == PyTrace_RETURN && argument != nullptr)
    return is_stepping ? 0 : stop_tracing_after(reinterpret_cast<PyObject*>(frame));
  if (report_event(frame, what, argument) != 0) return -1;
  if (!is_stepping) stop_tracing_soon();
  return 0;
}

/// Makes `trace` this thread's trace function, in front of any other.
int take_trace_function(void* /*unused*/ = nullptr) {
  PyThreadState* const thread = PyThreadState_Get();
  if (thread->c_tracefunc == trace || on_trace_event == nullptr) return 0;
  other_tracer.function = std::exchange(thread->c_tracefunc, trace);
  other_tracer.object = thread->c_traceobj;
  other_tracer.was_ever_set |= other_tracer.function != nullptr;
  other_tracer.wants_ours = true;
  constexpr int is_on = 255;
  if (other_tracer.was_ever_set && thread->tracing == 0) thread->cframe->use_tracing = is_on;
  return 0;
}

/// An audit hook, which Python calls just before it replaces a trace function. Only the main thread
/// can have a call made right after that.
int notice_new_tracer(const char* event, PyObject* /*arguments*/, void* /*unused*/) {
  if (std::strcmp(event, "sys.settrace") != 0 || !other_tracer.wants_ours) return 0;
  if (_PyOS_IsMainThread() == 0 || Py_AddPendingCall(take_trace_function, nullptr) != 0)
    ++gap_count;
  return 0;
}

/// Has `listener(frame, event, argument)` called for this thread's exceptions in `codes`, and for
/// their opcodes and unwinding frames while the listener returns true. `sys.gettrace()` does not
/// change, because programs take anything but None for a debugger. Returns whether the listener
/// also hears of every frame in `codes` that returns or unwinds.
bool trace_exceptions(nb::handle codes, nb::handle listener) {
  if (traced_codes == nullptr && !listener.is_none() &&
      PySys_AddAuditHook(notice_new_tracer, nullptr) != 0) {
    PyErr_Clear();
  }
  if (on_trace_event != listener.ptr()) {
    traced_codes = codes.inc_ref().ptr();
    on_trace_event = listener.is_none() ? nullptr : listener.inc_ref().ptr();
  }
  take_trace_function();
  return other_tracer.was_ever_set;
}

/// Returns a number that grows whenever exceptions may have gone unreported.
int count_trace_gaps() {
  if (other_tracer.wants_ours && PyThreadState_Get()->c_tracefunc != trace) {
    ++gap_count;
    take_trace_function();
  }
  return gap_count;
}

/// Calls `install`, and restores what the system does at this signal. A native handler, such as
/// that of `faulthandler`, may stand before Python's.
void keeping_signal_action(int number, const nb::callable& install) {
  struct sigaction before{};
  sigaction(number, nullptr, &before);
  install();
  sigaction(number, &before, nullptr);
}

#endif

}  // namespace

void bind_interpreter_hooks(nb::module_& module) {
  module.def("report_new_streams", report_new_streams);
  module.def("is_programs_own", is_programs_own);
#if PY_VERSION_HEX >= 0x030C0000
  module.def("filter_events", filter_events);
#else
  module.def("trace_exceptions", trace_exceptions, nb::arg(), nb::arg().none());
  module.def("count_trace_gaps", count_trace_gaps);
  module.def("keeping_signal_action", keeping_signal_action);
#endif
}

}  // namespace waypost::python
