#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace waypost::store {

/// Carried by every stored file. A change to what any of them means raises it.
inline constexpr std::uint32_t format_version = 2;

inline constexpr std::size_t kibibyte = 1024;
inline constexpr std::size_t mebibyte = 1024 * kibibyte;

inline constexpr std::size_t name_bytes_max = 1024;
inline constexpr std::size_t nesting_max = 64;
inline constexpr std::size_t record_bytes_max = 4 * mebibyte;
inline constexpr std::size_t inline_file_bytes_max = 256 * kibibyte;
/// Of a config, a script or a text, which is masked in memory.
inline constexpr std::size_t masked_file_bytes_max = 64 * mebibyte;
inline constexpr std::size_t manifest_bytes_max = 256 * mebibyte;
/// Of one record. Longer output takes several.
inline constexpr std::size_t output_bytes_max = 64 * kibibyte;
inline constexpr std::size_t error_bytes_max = 64 * kibibyte;
inline constexpr std::size_t chunk_points_max = 4096;
inline constexpr std::size_t journal_bytes_max = 16 * mebibyte;
inline constexpr std::size_t queue_bytes_max = 32 * mebibyte;
/// For one file.
inline constexpr std::size_t damage_reports_max = 20;
inline constexpr int rank_max = 9'999'999;

inline constexpr std::chrono::seconds heartbeat_interval{30};
inline constexpr std::chrono::minutes silence_until_dead{10};

}  // namespace waypost::store
