// Defines the extension module `waypost._native`: its constants, its free functions, and the
// translation of `waypost::Error` into the exceptions of waypost/_errors.py.
#include "agent/os/python_packages.hpp"
#include "agent/python/bindings.hpp"
#include "agent/run/user_notifier.hpp"
#include "agent/start/repro_context.hpp"
#include "agent/start/wrapper_channel.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/read/labels.hpp"
#include "store/secrets/credential_files.hpp"
#include "store/secrets/redactor.hpp"

namespace waypost::python {
namespace {

const char* class_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid:
      return "InvalidError";
    case ErrorKind::not_found:
      return "NotFoundError";
    case ErrorKind::exists:
      return "ExistsError";
    case ErrorKind::damaged:
      return "DamagedError";
    case ErrorKind::newer_format:
      return "NewerFormatError";
    case ErrorKind::io:
      break;
  }
  return "DiskError";
}

void translate(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nanobind::object type =
        nanobind::module_::import_("waypost._errors").attr(class_of(error.kind()));
    PyErr_SetString(type.ptr(), store::escape_controls(error.what()).c_str());
  }
}

/// The notifier is leaked, because a daemon thread may still warn while the process exits.
const agent::UserNotifier& notifier() {
  static const auto* const only = new agent::UserNotifier({});
  return *only;
}

/// Prints the first line that is given for a subject, and no later one.
void warn_once(std::string_view subject, std::string_view line) {
  notifier().warn_once(subject, line, 1);
}

/// Returns the detail `packages`: a JSON list of `name==version`.
std::string describe_packages(const std::vector<Path>& folders) {
  const WithoutGil unlocked;
  Json list = Json::array();
  for (const auto& [name, version] : agent::installed_packages(folders))
    list.push_back(concat(name, "==", version));
  return store::dump(list);
}

/// Takes parameters as a JSON list of `[path, value]`, and returns JSON maps that each fit in one
/// record. A parameter that is over a limit is left out with a warning, since the store would
/// otherwise refuse its whole record.
std::vector<std::string> batch_parameters(std::string_view leaves) {
  std::vector<std::string> batches;
  Json batch;
  std::size_t batch_bytes = 0;
  for (const Json& leaf : store::parse_json(leaves)) {
    const std::vector<std::string> path = leaf.at(0);
    std::string name;
    for (const std::string& key : path) name += key + ".";
    name.pop_back();
    const std::size_t value_bytes = store::dump(leaf.at(1)).size();
    if (path.front().empty() || !store::is_name(name) || value_bytes > store::mebibyte) {
      const std::string line =
          concat("parameter ", store::in_quotes(name), " is left out: a name has 1 to ",
                 store::pluralize(store::name_bytes_max, "byte"),
                 ", and a value 1 MiB at most; log more as a file");
      warn_once(line, line);
      continue;
    }
    Json* slot = &batch;
    for (const std::string& key : path) slot = &(*slot)[key];
    *slot = leaf.at(1);
    // A record holds the name twice, as a name and as a path, and beside it the call's options.
    batch_bytes += 128 + (4 * name.size()) + value_bytes;
    if (batch_bytes <= store::mebibyte) continue;
    batches.push_back(store::dump(std::exchange(batch, nullptr)));
    batch_bytes = 0;
  }
  if (!batch.is_null()) batches.push_back(store::dump(batch));
  return batches;
}

}  // namespace

void warn(std::string_view line) { notifier().warn(line); }

}  // namespace waypost::python

NB_MODULE(_native, module) {
  using namespace waypost;
  // A run that is still going outlives Python on purpose, to end by the exit status.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(python::translate);
  module.attr("VERSION") = WAYPOST_VERSION;
  module.attr("RECORD_BYTES_MAX") = store::record_bytes_max;
  module.attr("PLACEHOLDER_API_KEY") = store::placeholder_api_key;
  module.def("resumable_key", agent::resumable_key);
  module.def("opt_out", agent::opt_out);
  module.def("is_store_named", agent::is_store_named);
  module.def("is_credential_file", store::is_credential_file);
  module.def("repro_context", []() -> nanobind::object {
    const std::optional<agent::ReproContext> asked = agent::ReproContext::from_environment();
    if (!asked) return nanobind::none();
    return nanobind::make_tuple(asked->key, asked->parent, asked->step);
  });
  module.def("secrets_of_variable", store::secrets_of_variable);
  module.def("warn_once", python::warn_once);
  module.def("describe_packages", python::describe_packages);
  module.def("batch_parameters", python::batch_parameters);
  // A setting is returned as bytes, because a settings file need not be UTF-8.
  module.def("experiment_label", [](std::string_view name, std::string_view key) {
    return store::experiment_label(name, key);
  });
  module.def("setting", [](std::string_view section, std::string_view key) {
    const std::string value = store::Settings().get(section, key);
    return nanobind::bytes(value.data(), value.size());
  });
  python::bind_run(module);
  python::bind_reader(module);
  python::bind_rich_formats(module);
  python::bind_interpreter_hooks(module);
}
