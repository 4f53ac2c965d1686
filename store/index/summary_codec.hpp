#pragma once

#include <string>
#include <string_view>

#include "store/index/summary.hpp"

// The index's bytes. JSON would take ten times as long to read.
namespace waypost::query {

/// A change to the bytes or to what a summary says raises it.
inline constexpr int summary_version = 2;

std::string encode_summary(Summary summary);
/// Reuses the memory that `summary` has. Throws `damaged`.
void decode_summary(std::string_view bytes, Summary& summary);

}  // namespace waypost::query
