#include "uploader/comet/folder_settings.hpp"

#include <waypost/error.hpp>

#include "store/base/text.hpp"
#include "uploader/comet/comet_server.hpp"

namespace waypost::uploader {
namespace {

using store::Settings;

/// Names the first credential that is sent with each request and is not from `file`, if there is
/// one.
std::string_view credential_from_elsewhere(const Settings& settings, const std::string& file) {
  for (const std::string_view key : {"api_key", "allow_header_value"}) {
    if (!settings.get("comet", key).empty() && settings.source("comet", key) != file) return key;
  }
  return {};
}

bool changes_route(const Settings& settings, std::string_view key) {
  Settings usual(Settings::CurrentFolder::ignored);
  if (key == "url_override") {
    // A key may name its own server, which counts only as far as the key is the user's.
    if (!is_from_current_folder(settings, "api_key"))
      usual.set("comet", "api_key", settings.get("comet", "api_key"));
    return address_of(settings).origin != address_of(usual).origin;
  }
  if (key == "internal_check_tls_certificate")
    return settings.flag("comet", key) == false && usual.flag("comet", key) != false;
  return routing_value(settings, key) != routing_value(usual, key);
}

/// An address may hold a password, which no message shows.
std::string assignment_of(const Settings& settings, std::string_view key) {
  std::string value = routing_value(settings, key);
  if (key == "url_override") {
    const Address address = address_of(settings);
    value = address.origin + address.path;
  }
  return concat(store::variable_name("comet", key), "=",
                store::shell_quote(store::escape_controls(value)));
}

}  // namespace

bool is_from_current_folder(const Settings& settings, std::string_view key) {
  const std::string file = settings.source("comet", key);
  std::error_code absent;
  return (file == ".env" || file == ".comet.config") &&
         !std::filesystem::equivalent(file, Settings::user_config_path(), absent) &&
         !std::filesystem::equivalent(file, store::expand_home("~/.comet.config"), absent);
}

std::string routing_value(const Settings& settings, std::string_view key) {
  std::string value = settings.get("comet", key);
  if (value.empty() || key != "include_custom_ca_bundle") return value;
  return std::filesystem::absolute(store::expand_home(value)).lexically_normal();
}

void refuse_redirection(const Settings& settings) {
  std::string cause;
  std::string assignments;
  for (const std::string_view key : routing_settings) {
    // Without an address, the API key names the server.
    const std::string_view deciding =
        key == "url_override" && settings.get("comet", key).empty() ? "api_key" : key;
    if (!is_from_current_folder(settings, deciding)) continue;
    const std::string file = settings.source("comet", deciding);
    const std::string_view credential = credential_from_elsewhere(settings, file);
    if (credential.empty() || !changes_route(settings, key)) continue;
    assignments += assignment_of(settings, key) + " ";
    if (!cause.empty()) continue;
    const std::string source = settings.source("comet", credential);
    cause = concat("./", file, " sets ", store::variable_name("comet", deciding),
                   ", and a file in the current folder may not decide where ",
                   credential == "api_key" ? "the API key" : "the extra header's value",
                   source.empty() ? " that was typed" : " from " + source, " goes");
  }
  if (cause.empty()) return;
  throw Error(ErrorKind::invalid,
              concat(cause, "; nothing was sent. Take the setting out or, if you trust it, run: ",
                     assignments, "waypost login"));
}

}  // namespace waypost::uploader
