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

/// What the `comet_ml` layer shows to a framework that insists on a key. It counts as no key.
inline constexpr std::string_view placeholder_api_key = "waypost-placeholder-not-an-api-key";

/// `COMET_START_MODE` for the section `comet_start` and the key `mode`.
std::string variable_name(std::string_view section, std::string_view key);

/// An environment variable that holds seconds, a year at most. Throws `invalid`.
std::optional<std::chrono::milliseconds> seconds_variable(const char* name);

/// Empty for empty text. Throws `invalid`, naming `setting`, for a word that is neither.
std::optional<bool> parse_flag(std::string_view setting, std::string_view text);

/// Comet's settings, found where its SDK finds them. For each one, the first of these that has it
/// wins: the environment, `./.env`, the file that `COMET_CONFIG` names, `./.comet.config` and
/// `~/.comet.config`.
class Settings {
 public:
  enum class CurrentFolder : std::uint8_t { read, ignored };

  /// Reads the files once. One that cannot be read is skipped, and named in `warnings`.
  explicit Settings(CurrentFolder folder = CurrentFolder::read);

  /// Section `comet_start` and key `mode` are the variable `COMET_START_MODE`. Empty if unset.
  [[nodiscard]] std::string get(std::string_view section, std::string_view key) const;
  [[nodiscard]] std::optional<bool> flag(std::string_view section, std::string_view key) const;
  /// Split at commas.
  [[nodiscard]] std::vector<std::string> list(std::string_view section, std::string_view key) const;
  /// Throws `invalid` unless it is unset, or a whole number of at least 1.
  [[nodiscard]] std::optional<std::uint64_t> count(std::string_view section,
                                                   std::string_view key) const;

  /// Where `get` finds it, for a message: a variable or a file. Empty for an argument.
  [[nodiscard]] std::string source(std::string_view section, std::string_view key) const;

  /// As an argument in code does, this outranks everything.
  void set(std::string_view section, std::string_view key, std::string value);

  /// The file that `COMET_CONFIG` names, else `~/.comet.config`. Empty if there is no home.
  static std::string user_config_path();

  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void read(const std::string& file, bool has_sections);

  /// By variable name.
  std::map<std::string, std::string> from_files_;
  std::map<std::string, std::string> source_files_;
  std::map<std::string, std::string> arguments_;
  std::vector<std::string> warnings_;
};

}  // namespace waypost::store
