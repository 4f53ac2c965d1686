// Keeps a settings file in the current folder from redirecting the user's API key. `./.env` and
// `./.comet.config` may have come with a cloned repository. Such a file may say where its own API
// key is sent, but not where a key is sent that the user keeps elsewhere.
#pragma once

#include <array>
#include <string_view>

#include "store/config/settings.hpp"

namespace waypost::uploader {

/// The settings that decide who receives the key, as keys of the section `comet`. Proxies are not
/// among them, because they are read from the environment alone.
inline constexpr std::array<std::string_view, 4> routing_settings{
    "url_override", "include_custom_ca_bundle", "internal_check_tls_certificate",
    "allow_header_name"};

/// Whether the setting's value comes from a file in the current folder.
bool is_from_current_folder(const store::Settings& settings, std::string_view key);

/// Returns the value of a routing setting in a form that means the same in every folder.
std::string routing_value(const store::Settings& settings, std::string_view key);

/// Throws `invalid`, with the command that would allow it, if a file in the current folder changes
/// a routing setting for a credential that is not in that same file.
void refuse_redirection(const store::Settings& settings);

}  // namespace waypost::uploader
