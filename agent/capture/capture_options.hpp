// Resolves the switches of `waypost::Capture` from the options, `WAYPOST_NO_CAPTURE` and Comet's
// settings. To add a switch, add a field to `Capture` and to `Capture::nothing`, and a row to the
// table here, which also gives it to Python. `capture_for_rank` in run/active_run.cpp says which
// ranks obey it.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include <waypost/options.hpp>

#include "store/config/settings.hpp"

namespace waypost::agent {

/// One switch: its name for users, its field, and the settings of Comet that control it.
struct CaptureSwitch {
  std::string_view name;
  std::optional<bool> Capture::* field;
  /// The key in the section `comet_auto_log`, or empty if Comet has none.
  std::string_view setting;
  /// Whether Comet's setting `env_details` also turns the switch off.
  bool is_env_detail = false;
};

/// `code` and `git` must come before `git_patch`, whose default depends on them.
inline constexpr std::array<CaptureSwitch, 12> capture_switches{{
    {"output", &Capture::output, "output_logger"},
    {"command", &Capture::command, "cli_arguments"},
    {"code", &Capture::code, "code"},
    {"git", &Capture::git, "git_metadata"},
    {"git_patch", &Capture::git_patch, "git_patch"},
    {"host", &Capture::host, "env_host", true},
    {"packages", &Capture::packages, "", true},
    {"job", &Capture::job, "", true},
    {"cpu", &Capture::cpu, "env_cpu", true},
    {"gpu", &Capture::gpu, "env_gpu", true},
    {"disk", &Capture::disk, "env_disk", true},
    {"network", &Capture::network, "env_network", true},
}};

/// Returns `given` with a value in every switch, so that callers may dereference each. Throws
/// `invalid` for an unknown name in `WAYPOST_NO_CAPTURE`, or a setting that is not a flag.
Capture resolve_capture(Capture given, const store::Settings& settings, bool is_on_by_default);

/// Whether any of the `sys.*` metrics is switched on. `capture` must be resolved.
inline bool wants_system_metrics(const Capture& capture) {
  return *capture.cpu || *capture.gpu || *capture.disk || *capture.network;
}

}  // namespace waypost::agent
