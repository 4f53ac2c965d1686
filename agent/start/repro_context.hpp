#pragma once

#include <optional>
#include <string>

#include <waypost/types.hpp>

#include "agent/launch/launch.hpp"
#include "store/read/store.hpp"

namespace waypost::agent {

inline constexpr const char* repetition_variable = "WAYPOST_REPEAT";

/// What `waypost repro` tells the program that it starts. It outranks all else, since the program's
/// own key would resume the experiment that is being repeated.
struct WAYPOST_API ReproContext {
  /// Empty if the variable is unset. Throws `invalid`.
  static std::optional<ReproContext> from_environment();
  /// The variable's value: `KEY:PARENT:MADE_MS:ORDINAL[:STEP]`.
  [[nodiscard]] std::string text() const;

  [[nodiscard]] bool is_resume() const { return key == parent; }

  /// In place of the key that a start asks for, which may be empty. The parent's becomes `key`, and
  /// any other of an earlier experiment, as in a sweep, a new one. With no key or a fresh one, the
  /// first start that has the parent's ordinal gets `key`.
  [[nodiscard]] std::string key_for(const std::string& asked, std::optional<int> own_ordinal,
                                    const LaunchInfo& launch, const store::Store& store) const;

  /// With the start of the key after it, or a name that finds one experiment would then fit two.
  [[nodiscard]] std::string name_for(const std::string& name) const;

  /// The parent's folder, in that store or else in the one that the settings name.
  [[nodiscard]] store::Path parent_folder(const store::Store& store) const;

  std::string key;
  std::string parent;
  /// An experiment that was created after this is the repetition's own.
  std::int64_t made_ms = 0;
  /// The parent's; see `RunConfig::ordinal`.
  int ordinal = 0;
  /// Of the parent's checkpoint that a resume takes if the experiment has none of its own.
  std::optional<std::int64_t> step{};
};

}  // namespace waypost::agent
