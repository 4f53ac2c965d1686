#pragma once

#include <array>
#include <optional>
#include <string_view>

#include <waypost/options.hpp>

#include "store/config/settings.hpp"

// The switches of `Capture` by name, and where each comes from when it is left empty.
namespace waypost::agent {

struct CaptureSwitch {
  std::string_view name;
  std::optional<bool> Capture::* field;
  /// In the section `comet_auto_log`. Empty if Comet has none.
  std::string_view setting;
  /// Whether Comet's `env_details` covers it.
  bool is_of_machine = false;
};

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

/// Leaves nothing empty. Throws `invalid` for a setting that it does not understand.
Capture resolve_capture(Capture given, const store::Settings& settings, bool is_on_by_default);

}  // namespace waypost::agent
