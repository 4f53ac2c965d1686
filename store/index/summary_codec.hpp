// The binary form of a summary, as the index stores it. JSON would take ten times as long to read.
// These bytes are only a cache, so the form may change freely.
#pragma once

#include <string>
#include <string_view>

#include "store/index/summary.hpp"

namespace waypost::store {

/// Raise this with any change to the bytes, or to what a summary or an annotation says. Existing
/// index files are then ignored.
inline constexpr int summary_version = 6;

std::string encode_summary(Summary summary);
/// Overwrites all of `summary`, and reuses its memory. Throws `damaged` if the bytes are cut short.
void decode_summary(std::string_view bytes, Summary& summary);

}  // namespace waypost::store
