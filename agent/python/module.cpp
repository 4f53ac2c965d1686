#include <waypost/error.hpp>

#include "agent/python/bindings.hpp"
#include "agent/start/repro_context.hpp"
#include "agent/start/wrapper_channel.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"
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

}  // namespace

void warn(std::string_view line) {
  const std::string text = store::concat("waypost: ", store::escape_controls(line), "\n");
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, text.data(), text.size());
}

}  // namespace waypost::python

NB_MODULE(_native, module) {
  using namespace waypost;
  // A run that is still going outlives Python on purpose, to end by the exit status.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(python::translate);
  module.attr("VERSION") = WAYPOST_VERSION;
  module.attr("PLACEHOLDER_API_KEY") = store::placeholder_api_key;
  module.def("key_on_offer", agent::resumable_key);
  module.def("opt_out", agent::opt_out);
  module.def("is_store_named", agent::is_store_named);
  module.def("is_credential_file", store::is_credential_file);
  module.def("repetition", []() -> nanobind::object {
    const std::optional<agent::ReproContext> asked = agent::ReproContext::from_environment();
    if (!asked) return nanobind::none();
    return nanobind::make_tuple(asked->key, asked->parent, asked->step);
  });
  module.def("secrets_of_variable", store::secrets_of_variable);
  module.def("warn", python::warn);
  module.def("setting", [](std::string_view section, std::string_view key) {
    const std::string value = store::Settings().get(section, key);
    return nanobind::bytes(value.data(), value.size());
  });
  python::bind_run(module);
  python::bind_reader(module);
}
