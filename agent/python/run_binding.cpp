// Binds `waypost::Run` as `_native.Run`, the base class of Python's `waypost.Run`. Options and
// nested values cross as JSON text, which the Python side has already converted and checked. `log`
// is the exception: it reads a dict of plain numbers directly, and as a rule runs no Python code.
#include <chrono>
#include <memory>
#include <unordered_map>
#include <utility>

#include <waypost/waypost.hpp>

#include "agent/capture/capture_options.hpp"
#include "agent/python/bindings.hpp"
#include "store/base/json.hpp"
#include "store/base/text.hpp"

namespace waypost::python {
namespace {

using store::optional_field;
using Path = std::filesystem::path;

Capture capture_of(const Json& switches) {
  Capture capture;
  for (const agent::CaptureSwitch& one : agent::capture_switches) {
    capture.*one.field = optional_field<bool>(switches, std::string(one.name).c_str());
  }
  return capture;
}

Options options_of(const Json& given, const Path& store) {
  Options options{
      .project = given.value("project", ""),
      .key = given.value("key", ""),
      .online = optional_field<bool>(given, "online"),
      .store = store,
      .workspace = given.value("workspace", ""),
      .name = given.value("name", ""),
      .tags = given.value("tags", std::vector<std::string>()),
      .role = store::parse_role(given.value("role", "training")),
      .remote = optional_field<bool>(given, "remote"),
      .api_key = given.value("api_key", ""),
      .capture = capture_of(given.value("capture", Json::object())),
      .distributed = given.value("distributed", false),
      .rank = optional_field<int>(given, "rank"),
      .launcher_variables = given.value("launcher_variables", std::map<std::string, std::string>()),
      .launched_by = given.value("launched_by", ""),
      .joins = given.value("joins", true),
      .on_behalf_of = given.value("on_behalf_of", ""),
      .amends_end = given.value("amends_end", false),
      .quiet = given.value("quiet", false)};
  options.checkpoints_kept = given.value("checkpoints_kept", options.checkpoints_kept);
  if (given.contains("mode")) options.mode = store::parse_mode(given.value("mode", ""));
  return options;
}

AssetOptions asset_of(std::string_view json) {
  const Json given = store::parse_json(json, 1);
  return {.name = given.value("name", ""),
          .step = optional_field<std::int64_t>(given, "step"),
          .epoch = optional_field<std::int64_t>(given, "epoch"),
          .context = given.value("context", ""),
          .type = given.value("type", ""),
          .model = given.value("model", ""),
          .metadata = Value::from_json(store::dump(given.value("metadata", Json()))),
          .overwrites = given.value("overwrite", false),
          .extension = given.value("extension", ""),
          .hides_secrets = given.value("hides_secrets", false)};
}

/// Counts a run's logging calls by the place in the program that they come from.
class Origins {
 public:
  [[nodiscard]] std::uint64_t call_count() const { return call_count_; }

  /// Counts a call, and returns whether it is among the first from its place. The innermost `depth`
  /// frames make up the place, because two loops may log through the same helper.
  bool add_call(int depth) {
    ++call_count_;
    const auto now = std::chrono::steady_clock::now();
    const bool is_in_burst = now - std::exchange(last_call_, now) < burst_gap;
    const bool is_sampled =
        !is_in_burst || call_count_ <= calls_all_sampled || call_count_ % sampling_period == 0;
    if (!is_sampled || counts_.size() >= places_max) return false;
    int& count = counts_[place_of_caller(depth)];
    if (count == first_calls) return false;
    ++count;
    return true;
  }

 private:
  static constexpr std::size_t places_max = 256;
  static constexpr int first_calls = 3;
  /// Finding the place costs a tenth of a call, so a long run looks only at a sample of the calls
  /// that follow each other too quickly for any training to lie between them.
  static constexpr std::chrono::microseconds burst_gap{10};
  static constexpr std::uint64_t calls_all_sampled = 10'000;
  static constexpr std::uint64_t sampling_period = 7;

  static std::uint64_t place_of_caller(int depth) {
    static const nb::handle back = PyUnicode_InternFromString("f_back");
    static const nb::handle offset = PyUnicode_InternFromString("f_lasti");
    constexpr std::uint64_t prime = 0x100000001b3;
    std::uint64_t hash = 0;
    nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
    for (int level = 0; frame.is_valid() && !frame.is_none(); ++level) {
      const nb::object code = nb::steal(reinterpret_cast<PyObject*>(
          PyFrame_GetCode(reinterpret_cast<PyFrameObject*>(frame.ptr()))));
      hash = (hash ^ reinterpret_cast<std::uintptr_t>(code.ptr())) * prime;
      hash = (hash ^ static_cast<std::uint64_t>(PyLong_AsLong(nb::getattr(frame, offset).ptr()))) *
             prime;
      if (level + 1 == depth) break;
      frame = nb::getattr(frame, back);
    }
    return hash;
  }

  std::uint64_t call_count_ = 0;
  std::chrono::steady_clock::time_point last_call_;
  std::unordered_map<std::uint64_t, int> counts_;
};

/// A run as Python holds it. The GIL guards its members. What is logged after the end, or through a
/// copy that came by pickle, goes to a helper attempt on behalf of the first, which is opened when
/// it is first needed.
class Handle {
 public:
  Handle(std::string_view options, const Path& store)
      : options_(options_of(store::parse_json(options), store)) {
    if (!options_.on_behalf_of.empty()) return;
    {
      const WithoutGil unlocked;
      run_ = std::make_shared<Run>(start(options_));
    }
    options_.key = run_->key();
    options_.store = run_->store();
    options_.on_behalf_of = run_->attempt();
  }

  /// Leaks an open run, because dropping the last reference must not end it. The run ends at
  /// `exit`, when the exit status says how it went.
  ~Handle() {
    if (run_) [[maybe_unused]]
      const auto* const until_exit = new (std::nothrow) std::shared_ptr<Run>(std::move(run_));
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  [[nodiscard]] const Options& options() const { return options_; }
  /// Returns null after `end`, and for a helper that has not logged yet.
  [[nodiscard]] Run* if_open() const { return run_.get(); }
  /// Stays true although a later logging call opens a helper.
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  Origins& origins() { return origins_; }

  const std::shared_ptr<Run>& opened() {
    if (!run_) [[unlikely]]
      run_ = std::make_shared<Run>(start(options_));
    return run_;
  }

  /// Calls `work(run)` without the GIL, for work that may wait for a disk. The run stays alive even
  /// if another thread ends it meanwhile.
  template <typename Work>
  auto without_gil(Work work) {
    const std::shared_ptr<Run> run = opened();
    const WithoutGil unlocked;
    return work(*run);
  }

  bool end(std::string_view state, std::string_view error) {
    if (state != "finished" && state != "failed" && state != "preempted" && state != "unknown") {
      throw Error(ErrorKind::invalid, "a run ends as finished, failed, preempted or unknown");
    }
    has_ended_ = true;
    const std::shared_ptr<Run> run = std::exchange(run_, nullptr);
    const WithoutGil unlocked;
    return !run || run->end(store::parse_state(state), error).ok();
  }

 private:
  Options options_;
  std::shared_ptr<Run> run_;
  Origins origins_;
  bool has_ended_ = false;
};

nb::object log_artifact_of(Handle& self, const Path& source, std::string_view json) {
  const Json given = store::parse_json(json);
  const ArtifactOptions options{.name = given.at("name"),
                                .type = given.at("type"),
                                .aliases = given.at("aliases"),
                                .metadata = Value::from_json(store::dump(given.at("metadata"))),
                                .is_reference = given.at("reference")};
  const std::optional<Artifact> made =
      self.without_gil([&](Run& open) { return open.log_artifact(source, options); });
  return made ? artifact_fields(*made) : nb::none();
}

/// A run's watch sees only the first logging calls, and would miss the loop of a later stage. So a
/// call from a new place has the next one reported.
void note_origin(nb::pointer_and_handle<Handle> self, int depth) {
  if (self.p->origins().add_call(depth)) [[unlikely]]
    self.h.attr("_report_next_log")();
}

// The `plain_*` functions accept only objects that can be read without running Python code, so no
// other thread or signal handler can come between them and the write.
std::optional<std::string_view> plain_text(PyObject* object) {
  Py_ssize_t size = 0;
  const char* const text =
      PyUnicode_CheckExact(object) ? PyUnicode_AsUTF8AndSize(object, &size) : nullptr;
  if (text == nullptr) return std::nullopt;
  return std::string_view(text, static_cast<std::size_t>(size));
}

std::optional<std::int64_t> plain_integer(PyObject* object) {
  int overflow = 0;
  if (!PyLong_CheckExact(object)) return std::nullopt;
  const std::int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
  return overflow == 0 ? std::optional(number) : std::nullopt;
}

std::optional<double> plain_number(PyObject* object) {
  if (PyFloat_Check(object)) return PyFloat_AsDouble(object);
  const std::optional<std::int64_t> integer = plain_integer(object);
  // A double may not hold a larger integer exactly. The slow path warns of that.
  constexpr std::int64_t exact_max = std::int64_t{1} << 53U;
  if (!integer || *integer > exact_max || *integer < -exact_max) return std::nullopt;
  return static_cast<double>(*integer);
}

std::optional<Position> plain_position(nb::handle step, nb::handle epoch, nb::handle context,
                                       bool steps_restart) {
  const Position position{.step = plain_integer(step.ptr()),
                          .epoch = epoch.is_none() ? std::nullopt : plain_number(epoch.ptr()),
                          .context = plain_text(context.ptr()).value_or(""),
                          .steps_restart = steps_restart};
  const bool is_whole = (position.step || step.is_none()) && (position.epoch || epoch.is_none()) &&
                        (!position.context.empty() || context.is_none());
  return is_whole ? std::optional(position) : std::nullopt;
}

/// Logs a dict of plain names and numbers. For anything else it logs nothing, and returns false.
bool log_plain(Run& run, nb::handle dictionary, const std::optional<Position>& position) {
  if (!position || !PyDict_CheckExact(dictionary.ptr())) return false;
  thread_local std::vector<Metric> reused;
  std::vector<Metric>& metrics = reused;
  metrics.clear();
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t next = 0; PyDict_Next(dictionary.ptr(), &next, &key, &value) != 0;) {
    const std::optional<std::string_view> name = plain_text(key);
    const std::optional<double> number = plain_number(value);
    if (!name || !number) return false;
    metrics.emplace_back(*name, *number);
  }
  run.log(metrics, *position);
  return true;
}

/// Implements `Run.log`: the fast path, or else the conversions of `Run._log_converted`.
void log_any(nb::pointer_and_handle<Handle> self, nb::handle metrics, nb::handle step,
             nb::handle epoch, nb::handle context, nb::handle steps_restart) {
  Run* const run = self.p->if_open();
  const bool is_flag = steps_restart.ptr() == Py_True || steps_restart.ptr() == Py_False;
  if (run != nullptr && is_flag &&
      log_plain(*run, metrics,
                plain_position(step, epoch, context, steps_restart.ptr() == Py_True))) [[likely]] {
    note_origin(self, 3);
    return;
  }
  PyErr_Clear();
  self.h.attr("_log_converted")(metrics, step, epoch, context, steps_restart);
}

void log_numbers(nb::pointer_and_handle<Handle> self,
                 const std::vector<std::pair<std::string, double>>& numbers,
                 const std::vector<std::pair<std::string, std::string>>& texts,
                 std::optional<std::int64_t> step, std::optional<double> epoch,
                 std::string_view context, bool steps_restart) {
  const Position position{step, epoch, context, steps_restart};
  std::vector<Metric> metrics;
  metrics.reserve(numbers.size());
  for (const auto& [name, number] : numbers) metrics.emplace_back(name, number);
  self.p->opened()->log(metrics, position);
  for (const auto& [name, text] : texts) self.p->opened()->log_text_metric(name, text, position);
  // Waypost's own layers take up to five of these frames.
  note_origin(self, 8);
}

/// Logs what Waypost has measured itself. That is no sign of how the program's training goes, so
/// the call is not counted among the run's logging calls.
void log_measured(Handle& self, const std::map<std::string, double>& numbers,
                  std::optional<std::int64_t> step, bool steps_restart) {
  std::vector<Metric> metrics;
  metrics.reserve(numbers.size());
  for (const auto& [name, number] : numbers) metrics.emplace_back(name, number);
  self.opened()->log(metrics, {.step = step, .steps_restart = steps_restart});
}

std::map<std::string_view, bool> captured_by(Handle& self) {
  std::map<std::string_view, bool> switches;
  for (const agent::CaptureSwitch& one : agent::capture_switches) {
    switches[one.name] = *(self.opened()->capture().*one.field);
  }
  return switches;
}

void bind_details(nb::class_<Handle>& run) {
  using Text = std::string_view;
  run.def(
         "_log_params",
         [](Handle& self, Text json, const std::string& context, std::optional<std::int64_t> step,
            const std::string& source) {
           self.opened()->log_params(Value::from_json(json), {context, step, source});
         },
         nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("_log_other", [](Handle& self, Text name,
                            Text json) { self.opened()->log_other(name, Value::from_json(json)); })
      .def("_hide_secret",
           [](Handle& self, Text value) {
             self.without_gil([&](Run& open) { open.hide_secret(value); });
           })
      .def("_set_detail",
           [](Handle& self, Text topic, Text json) {
             self.opened()->set_detail(topic, Value::from_json(json));
           })
      .def("_alert", [](Handle& self, Text title, Text text) { self.opened()->alert(title, text); })
      .def("_set_name", [](Handle& self, Text name) { self.opened()->set_name(name); })
      .def("_add_tag", [](Handle& self, const std::string& tag) { self.opened()->add_tags({tag}); })
      .def("_log_html",
           [](Handle& self, Text html, bool replaces) { self.opened()->log_html(html, replaces); })
      .def("_log_console",
           [](const Handle& self, Text text, bool is_error) {
             if (self.if_open() != nullptr)
               self.if_open()->log_console(text, is_error ? Stream::err : Stream::out);
           })
      .def("_log_link", [](Handle& self, Text uri,
                           Text asset) { self.opened()->log_remote_asset(uri, asset_of(asset)); })
      .def("_log_file",
           [](Handle& self, const Path& file, Text asset) {
             self.without_gil([&](Run& open) { open.log_asset(file, asset_of(asset)); });
           })
      .def("_log_data", [](Handle& self, const nb::bytes& data, Text asset) {
        const Text bytes(data.c_str(), data.size());
        self.without_gil([&](Run& open) { open.log_data(bytes, asset_of(asset)); });
      });
}

void bind_checkpoints(nb::module_& module, nb::class_<Handle>& run) {
  struct Pending {
    std::unique_ptr<PendingCheckpoint> checkpoint;
  };
  nb::class_<Pending>(module, "PendingCheckpoint")
      .def_prop_ro("path", [](const Pending& self) { return self.checkpoint->path(); })
      .def("close", [](Pending& self, bool commits) {
        const WithoutGil unlocked;
        const std::unique_ptr<PendingCheckpoint> checkpoint = std::move(self.checkpoint);
        if (commits) checkpoint->commit();
      });
  run.def(
         "_begin_checkpoint",
         [](Handle& self, std::int64_t step, std::optional<double> score,
            std::optional<bool> higher_is_better, int shards) {
           return Pending{std::make_unique<PendingCheckpoint>(
               self.opened()->checkpoint(step, {score, higher_is_better, shards}))};
         },
         nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg())
      .def("_log_artifact", log_artifact_of)
      .def("_use_artifact",
           [](Handle& self, const std::string& reference) {
             return artifact_fields(
                 self.without_gil([&](Run& open) { return open.use_artifact(reference); }));
           })
      .def("_resume",
           [](Handle& self) -> nb::object {
             const std::optional<Checkpoint> found =
                 self.without_gil([](Run& open) { return open.resume(); });
             if (!found) return nb::none();
             return nb::make_tuple(found->step, found->path, found->shards);
           })
      .def("_rewind", [](Handle& self, std::int64_t step) {
        self.without_gil([&](Run& open) { open.rewind(step); });
      });
}

}  // namespace

void bind_run(nb::module_& module) {
  using namespace nb::literals;
  nb::list names;
  for (const agent::CaptureSwitch& one : agent::capture_switches) names.append(one.name);
  module.attr("CAPTURE_SWITCHES") = names;

  nb::class_<Handle> run(module, "Run");
  run.def(nb::init<std::string_view, const Path&>())
      .def("log", log_any, "metrics"_a.none(), "step"_a = nb::none(), nb::kw_only(),
           "epoch"_a = nb::none(), "context"_a = nb::none(), "steps_restart"_a.none() = false,
           "Logs numbers by name. It never raises: what it cannot store gets one warning.")
      .def("_log_numbers", log_numbers, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg(), nb::arg())
      .def("_log_measured", log_measured, nb::arg(), nb::arg().none(), nb::arg())
      .def_prop_ro("key", [](const Handle& self) { return self.options().key; })
      .def_prop_ro("store", [](const Handle& self) { return self.options().store; })
      .def_prop_ro("_attempt", [](const Handle& self) { return self.options().on_behalf_of; })
      .def_prop_ro("_is_open", [](const Handle& self) { return self.if_open() != nullptr; })
      .def_prop_ro("_has_ended", &Handle::has_ended)
      .def_prop_ro("_log_count", [](Handle& self) { return self.origins().call_count(); })
      .def("_place",
           [](Handle& self) {
             return std::pair(self.opened()->rank(), self.opened()->is_resumed());
           })
      .def("_captured", captured_by)
      .def("_flush",
           [](Handle& self) {
             return self.if_open() == nullptr ||
                    self.without_gil([](Run& open) { return open.flush().ok(); });
           })
      .def("_mark_complete",
           [](const Handle& self) {
             if (self.if_open() != nullptr) self.if_open()->mark_complete();
           })
      .def("_end", &Handle::end);
  bind_details(run);
  bind_checkpoints(module, run);
}

}  // namespace waypost::python
