#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/experiment.hpp"
#include "store/hash.hpp"

// Files that a run logs. A small one rides in its record, because cluster quotas count files. A
// large one is copied to `files/<content hash>`.
namespace waypost::store {

struct FileEvent {
  std::string json;
  std::string data;
};

/// Reads `source`, stores it if it is large, and returns the event to append.
FileEvent take_file(const Path& folder, std::string_view attempt, const Path& source,
                    std::string_view name, std::optional<std::int64_t> step);

struct LoggedFile {
  std::string name;
  FileDigest digest;
  std::optional<std::int64_t> step;
  /// Empty for a small file, whose bytes are `Experiment::data_of(*event)`.
  Path path;
  const HistoryEvent* event = nullptr;
};

/// The same content under the same name and step is listed once.
std::vector<LoggedFile> logged_files(const Experiment& experiment);

/// Throws `damaged` unless `file` is there and has this digest.
void verify_file(const Path& file, const FileDigest& digest);

}  // namespace waypost::store
