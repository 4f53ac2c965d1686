#include "store/index/disk_usage.hpp"

#include <sys/stat.h>

#include "store/format/file_names.hpp"

namespace waypost::store {

Usage ExperimentUsage::total() const {
  Usage sum;
  for (const Usage& part : {records, checkpoints, artifacts, files, other}) sum += part;
  return sum;
}

Usage UsageMeter::measure_tree(const Path& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return {};
  if (!S_ISDIR(status.st_mode)) {
    if (status.st_nlink > 1 && !linked_.emplace(status.st_dev, status.st_ino).second) return {};
    return {.bytes = static_cast<std::uint64_t>(status.st_size), .files = 1};
  }
  Usage sum{.files = 1};
  for (const std::string& name : list_folder(path)) sum += measure_tree(path / name);
  return sum;
}

ExperimentUsage UsageMeter::measure(const Path& experiment) {
  ExperimentUsage usage{
      .records = {}, .checkpoints = {}, .artifacts = {}, .files = {}, .other = {.files = 1}};
  for (const std::string& name : list_folder(experiment)) {
    Usage* part = &usage.other;
    if (is_journal(name) || is_database(name)) part = &usage.records;
    if (name == checkpoints_folder) part = &usage.checkpoints;
    if (name == artifacts_folder) part = &usage.artifacts;
    if (name == files_folder) part = &usage.files;
    *part += measure_tree(experiment / name);
  }
  return usage;
}

}  // namespace waypost::store
