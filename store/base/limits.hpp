// The sizes and intervals that writers and readers must agree on. Readers reject what exceeds a
// limit on stored data, so lowering one can make an existing store unreadable.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace waypost::store {

/// Every stored file carries this. A change to what any of them means must raise it.
inline constexpr std::uint32_t format_version = 3;

inline constexpr std::size_t kibibyte = 1024;
inline constexpr std::size_t mebibyte = 1024 * kibibyte;

/// The longest name of a metric, a parameter or a file.
inline constexpr std::size_t name_bytes_max = 1024;
/// The deepest nesting of lists and maps in a user's value.
inline constexpr std::size_t nesting_max = 64;
/// The largest record in a journal, and the longest line that is imported.
inline constexpr std::size_t record_bytes_max = 4 * mebibyte;
/// A logged file up to this size is stored inside a record, and not as a file of its own.
inline constexpr std::size_t inline_file_bytes_max = 256 * kibibyte;
/// The largest config, script or text that is masked, which happens in memory.
inline constexpr std::size_t masked_file_bytes_max = 64 * mebibyte;
/// The largest list of a checkpoint's files.
inline constexpr std::size_t manifest_bytes_max = 256 * mebibyte;
/// The most console output in one record. Longer output takes several.
inline constexpr std::size_t output_bytes_max = 64 * kibibyte;
/// The longest error, such as a traceback, that the end of a run stores.
inline constexpr std::size_t error_bytes_max = 64 * kibibyte;
/// The most points that are compressed together.
inline constexpr std::size_t chunk_points_max = 4096;
/// A journal that reaches this size is sealed, and a new one is begun.
inline constexpr std::size_t journal_bytes_max = 16 * mebibyte;
/// How much may wait in memory for a slow disk before records are dropped.
inline constexpr std::size_t queue_bytes_max = 32 * mebibyte;
/// The most damaged places that are reported for one file.
inline constexpr std::size_t damage_reports_max = 20;
inline constexpr int rank_max = 9'999'999;

/// A live writer writes at least this often.
inline constexpr std::chrono::seconds heartbeat_interval{30};
/// An attempt that has written nothing for this long is shown as dead. That is no proof of death.
inline constexpr std::chrono::minutes silence_until_dead{10};

}  // namespace waypost::store
