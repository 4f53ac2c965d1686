#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace waypost::store {

/// An environment variable, or empty.
std::string variable(const char* name);

/// An environment variable that holds seconds, a year at most. Throws `invalid`.
std::optional<std::chrono::milliseconds> seconds_variable(const char* name);

/// Empty for empty text. Throws `invalid`, naming `setting`, for a word that is neither.
std::optional<bool> parse_flag(std::string_view setting, std::string_view text);

/// Comet's settings, found where its SDK finds them. For each one, the first of these that has it
/// wins: the environment, `./.env`, the file that `COMET_CONFIG` names, `./.comet.config` and
/// `~/.comet.config`.
class Settings {
 public:
  /// Reads the files once. One that cannot be read is skipped, and named in `warnings`.
  Settings();

  /// Section `comet_start` and key `mode` are the variable `COMET_START_MODE`. Empty if unset.
  [[nodiscard]] std::string get(std::string_view section, std::string_view key) const;
  [[nodiscard]] std::optional<bool> flag(std::string_view section, std::string_view key) const;
  /// Split at commas.
  [[nodiscard]] std::vector<std::string> list(std::string_view section, std::string_view key) const;
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void read(const std::string& file, bool has_sections);

  /// By variable name.
  std::map<std::string, std::string> from_files_;
  std::vector<std::string> warnings_;
};

}  // namespace waypost::store
