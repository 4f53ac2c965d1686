#pragma once

#include <optional>
#include <string>

#include <waypost/types.hpp>

#include "agent/messages.hpp"
#include "store/store.hpp"

namespace waypost::agent {

inline constexpr const char* repetition_variable = "WAYPOST_REPEAT";

/// What `waypost repro` tells the program that it starts, as `KEY:PARENT[:STEP]`. It outranks all
/// else, since the program's own key would resume the experiment that is being repeated.
struct WAYPOST_API Repetition {
  /// Empty if the variable is unset. Throws `invalid`.
  static std::optional<Repetition> from_environment();

  /// In place of the key that a start asks for, which may be empty. The parent's becomes `key`, and
  /// so does the first one of this process that the store lacks. Another experiment of the store,
  /// as in a sweep, is repeated under a key of its own.
  [[nodiscard]] std::string key_for(const std::string& asked, Role role,
                                    const store::Store& store) const;

  /// The parent's folder, in that store or else in the one that the settings name.
  [[nodiscard]] store::Path parent_folder(const store::Store& store) const;

  std::string key;
  /// The same as `key` for a resume.
  std::string parent;
  /// Of the parent's checkpoint that a resume takes if the experiment has none of its own.
  std::optional<std::int64_t> step{};
};

/// Says how to resume the experiment, and how to repeat it.
void advise_after_failure(const Messages& messages, const std::string& key,
                          const store::Store& store);

}  // namespace waypost::agent
