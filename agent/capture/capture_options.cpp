#include "agent/capture/capture_options.hpp"

#include <waypost/error.hpp>

#include "store/base/text.hpp"

namespace waypost::agent {
namespace {

void switch_off_named(Capture& capture, const std::string& name) {
  bool is_known = false;
  std::string names;
  for (const CaptureSwitch& one : capture_switches) {
    names += concat(one.name, ", ");
    if (name != "all" && name != one.name) continue;
    is_known = true;
    capture.*one.field = (capture.*one.field).value_or(false);
  }
  if (is_known) return;
  throw Error(ErrorKind::invalid, concat("WAYPOST_NO_CAPTURE names ", store::in_quotes(name),
                                         "; use ", names, "or all"));
}

std::optional<bool> setting_of(const CaptureSwitch& one, const store::Settings& settings) {
  if (one.is_env_detail && settings.flag("comet_auto_log", "env_details") == false) return false;
  if (one.setting.empty()) return std::nullopt;
  if (one.field == &Capture::output) {
    const std::string way = store::lower_case(settings.get("comet_auto_log", one.setting));
    if (way == "default" || way == "simple" || way == "native") return std::nullopt;
    if (way == "none") return false;
  }
  return settings.flag("comet_auto_log", one.setting);
}

}  // namespace

Capture resolve_capture(Capture given, const store::Settings& settings, bool is_on_by_default) {
  const std::string names = store::get_env("WAYPOST_NO_CAPTURE");
  for (const std::string_view name : store::split(names))
    switch_off_named(given, store::lower_case(name));
  for (const CaptureSwitch& one : capture_switches) {
    std::optional<bool>& choice = given.*one.field;
    if (!choice) choice = setting_of(one, settings);
    // A patch shows source code and git state, so turning off either of those turns it off too.
    if (!choice && one.field == &Capture::git_patch) choice = *given.code && *given.git;
    if (!choice) choice = is_on_by_default;
  }
  return given;
}

}  // namespace waypost::agent
