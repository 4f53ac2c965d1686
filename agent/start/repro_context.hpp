// How `waypost repro` steers the program that it runs again. The command sets one variable, and
// `RunConfig` reads it at each start. The variable outranks the program's own key, which would
// otherwise resume the very experiment that is being repeated.
#pragma once

#include <optional>
#include <string>

#include <waypost/types.hpp>

#include "agent/launch/launch.hpp"
#include "store/index/store.hpp"

namespace waypost::agent {

inline constexpr const char* repro_variable = "WAYPOST_REPEAT";

/// The contents of that variable: a request to repeat the experiment `parent` under `key`, or to
/// resume it if the two are equal.
struct WAYPOST_API ReproContext {
  /// Returns nothing if the variable is unset. Throws `invalid` if it is malformed.
  static std::optional<ReproContext> from_environment();
  /// Returns the variable's value: `KEY:PARENT:MADE_MS:ORDINAL[:STEP]`.
  [[nodiscard]] std::string text() const;

  [[nodiscard]] bool is_resume() const { return key == parent; }

  /// Returns the key to use in place of `asked`, which may be empty. The parent's key becomes
  /// `key`. The key of another experiment that is older than the repetition, as in a sweep, becomes
  /// a new one, unless this is a resume. Among starts with no key or an unused one, the first that
  /// has the parent's ordinal gets `key`, along with its other ranks and its requeues. That start
  /// claims a folder in the store's `joins/`. Throws `Error`.
  [[nodiscard]] std::string key_for(const std::string& asked, std::optional<int> own_ordinal,
                                    const LaunchInfo& launch, const store::Store& store) const;

  /// Returns the name for the repetition. It gets the start of the key as a suffix, so that the
  /// parent's name still finds only one experiment.
  [[nodiscard]] std::string name_for(const std::string& name) const;

  /// Returns the parent's folder in `store` or, if it is not there, in the store that the settings
  /// name.
  [[nodiscard]] Path parent_folder(const store::Store& store) const;

  std::string key;
  std::string parent;
  /// When `waypost repro` ran. An experiment that was created later belongs to the repetition.
  std::int64_t made_ms = 0;
  /// Which of its program's starts the parent was; see `RunConfig::ordinal`.
  int ordinal = 0;
  /// The step of the parent's checkpoint that `resume` takes while the new experiment has none.
  std::optional<std::int64_t> step{};
};

}  // namespace waypost::agent
