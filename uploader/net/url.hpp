// Percent coding for the parts of a URL, by libcurl. Any thread may call these functions.
#pragma once

#include <string>
#include <string_view>

namespace waypost::uploader {

/// Escapes every byte except ASCII letters, digits and `-._~`.
std::string percent_encode(std::string_view text);

/// Turns each `%XX` into its byte, which may be NUL. A malformed escape stays as it is, and so does
/// `+`: for a query string, replace that with a space first.
std::string percent_decode(std::string_view text);

}  // namespace waypost::uploader
