#pragma once

#include <string>
#include <string_view>

namespace waypost::uploader {

/// For the body of a request or a reply: fast rather than small.
std::string gzipped(std::string_view text);

}  // namespace waypost::uploader
