// Looks up Comet's settings, such as the API key and the project, where Comet's SDK finds them. The
// agent and the uploader both use this. The syntax of the files is in settings_syntax.hpp. A new
// setting needs no registration: ask for it by its section and key.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "store/base/environment.hpp"

namespace waypost::store {

/// The key that the `comet_ml` layer shows to a framework that insists on one. It counts as unset.
inline constexpr std::string_view placeholder_api_key = "waypost-placeholder-not-an-api-key";

/// Returns a setting's variable: `COMET_START_MODE` for section `comet_start` and key `mode`.
std::string variable_name(std::string_view section, std::string_view key);

/// Reads an environment variable that holds seconds, and caps it at a year. Returns nothing if the
/// variable is unset. Throws `invalid` unless it is a number of at least 0.
std::optional<std::chrono::milliseconds> seconds_variable(const char* name);

/// Reads words such as `true`, `no` or `1`. Returns nothing for empty text. Throws `invalid`,
/// naming `setting`, for any other word.
std::optional<bool> parse_flag(std::string_view setting, std::string_view text);

/// A snapshot of the settings files, over the live environment. For each setting, the first of
/// these that has it wins: a call of `set`, the environment, `./.env`, the file that `COMET_CONFIG`
/// names, `./.comet.config`, Colab's file, and `~/.comet.config`. Threads may share a const object.
class Settings {
 public:
  /// Whether the two files in the working directory count.
  enum class CurrentFolder : std::uint8_t { read, ignored };

  /// Reads the files. A file or a line that cannot be used is skipped, and named in `warnings`.
  explicit Settings(CurrentFolder folder = CurrentFolder::read);

  /// Returns the value, or empty text if the setting is unset.
  [[nodiscard]] std::string get(std::string_view section, std::string_view key) const;
  /// Returns the value as `parse_flag` reads it.
  [[nodiscard]] std::optional<bool> flag(std::string_view section, std::string_view key) const;
  /// Returns the value's comma-separated items, without their quotes.
  [[nodiscard]] std::vector<std::string> list(std::string_view section, std::string_view key) const;
  /// Returns nothing if the setting is unset. Throws `invalid` unless it is a whole number above 0.
  [[nodiscard]] std::optional<std::uint64_t> count(std::string_view section,
                                                   std::string_view key) const;

  /// Returns where `get` finds the value, for a message: a file's path, or else the variable's
  /// name. The result is empty for a value from `set`.
  [[nodiscard]] std::string source(std::string_view section, std::string_view key) const;

  /// Overrides the setting in this object, as an argument in the user's code does.
  void set(std::string_view section, std::string_view key, std::string value);

  /// Returns the file that `COMET_INI` or `COMET_CONFIG` names, or else `~/.comet.config`. The
  /// result is empty if neither is set and there is no home folder.
  static std::string user_config_path();

  /// The messages for the user about what was skipped. None of them shows a value.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void read(const std::string& file, bool has_sections);

  /// The keys of all three maps are the names of variables.
  std::map<std::string, std::string> from_files_;
  std::map<std::string, std::string> source_files_;
  std::map<std::string, std::string> arguments_;
  std::vector<std::string> warnings_;
};

}  // namespace waypost::store
