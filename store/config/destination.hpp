// Which kind of server uploads go to, and MLflow's password, which the masking of secrets must know
// as well as the uploader. The agent and the uploader both use this. Comet's settings are in
// settings.hpp.
#pragma once

#include <optional>
#include <string>

#include <waypost/error.hpp>

#include "store/base/files.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "store/config/settings.hpp"
#include "store/config/settings_syntax.hpp"

namespace waypost::store {

enum class ServerKind : std::uint8_t { comet, mlflow };

/// Returns the name for messages. A ledger stores MLflow's.
inline const char* name_of(ServerKind kind) {
  return kind == ServerKind::mlflow ? "MLflow" : "Comet";
}

/// Returns the kind that `given` names, or else `WAYPOST_DESTINATION`, or nothing if both are
/// empty. Uploads then go to Comet. Throws `invalid` for an unknown word.
inline std::optional<ServerKind> chosen_server_kind(const std::string& given = {}) {
  const std::string word = lower_case(trim(given.empty() ? get_env("WAYPOST_DESTINATION") : given));
  if (word.empty()) return std::nullopt;
  if (word == "comet") return ServerKind::comet;
  if (word == "mlflow") return ServerKind::mlflow;
  throw Error(ErrorKind::invalid,
              "WAYPOST_DESTINATION names no kind of server; use comet or mlflow");
}

/// Returns one of MLflow's variables or, as MLflow's client does, the entry of that name in
/// `~/.mlflow/credentials`. The result is empty if neither has it, or the file cannot be read.
inline std::string mlflow_credential(const char* variable) {
  if (std::string value = get_env(variable); !value.empty()) return value;
  const Path file = expand_home("~/.mlflow/credentials");
  try {
    if (!file.is_absolute() || !is_present(file)) return {};
    const std::string text = read_text_file(file, mebibyte);
    std::string section;
    for (const std::string_view line : split(text, "\n")) {
      const IniLine parsed = parse_ini_line(line);
      section = parsed.section.value_or(section);
      if (section == "mlflow" && lower_case(parsed.key) == lower_case(variable))
        return parsed.value.value_or("");
    }
  } catch (const Error&) {
    return {};  // The server then says that it wants credentials.
  }
  return {};
}

}  // namespace waypost::store
