// Compresses the body of a request or a reply, with zlib.
#pragma once

#include <string>
#include <string_view>

namespace waypost::uploader {

/// Returns `text` in the gzip format, at the fastest level.
std::string gzipped(std::string_view text);

}  // namespace waypost::uploader
