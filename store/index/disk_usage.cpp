#include "store/index/disk_usage.hpp"

#include <ranges>

#include "store/format/file_names.hpp"

namespace waypost::store {

Usage ExperimentUsage::total() const {
  Usage sum;
  for (const Usage& part : {records, checkpoints, artifacts, files, other}) sum += part;
  return sum;
}

void UsageMeter::Tally::add(Usage ExperimentUsage::* kind, const struct stat& file) {
  const auto bytes = S_ISDIR(file.st_mode) ? 0 : static_cast<std::uint64_t>(file.st_size);
  if (!S_ISDIR(file.st_mode) && file.st_nlink > 1) {
    const auto [known, is_new] =
        linked.try_emplace({file.st_dev, file.st_ino}, LinkedFile{bytes, file.st_nlink});
    --known->second.links_not_seen;
    if (!is_new) return;
  }
  usage.*kind += {.bytes = bytes, .files = 1};
}

ExperimentUsage UsageMeter::Tally::result() const {
  ExperimentUsage whole = usage;
  for (const LinkedFile& file : std::views::values(linked)) {
    if (file.links_not_seen > 0) whole.shared += {.bytes = file.bytes, .files = 1};
  }
  return whole;
}

void UsageMeter::measure_tree(const Path& path, Usage ExperimentUsage::* kind, Tally& own) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return;
  own.add(kind, status);
  sum_.add(kind, status);
  if (!S_ISDIR(status.st_mode)) return;
  for (const std::string& name : list_folder(path)) measure_tree(path / name, kind, own);
}

ExperimentUsage UsageMeter::measure(const Path& experiment) {
  Tally own;
  for (const std::string& name : list_folder(experiment)) {
    Usage ExperimentUsage::* kind = &ExperimentUsage::other;
    if (is_journal(name) || is_database(name)) kind = &ExperimentUsage::records;
    if (name == checkpoints_folder) kind = &ExperimentUsage::checkpoints;
    if (name == artifacts_folder) kind = &ExperimentUsage::artifacts;
    if (name == files_folder) kind = &ExperimentUsage::files;
    measure_tree(experiment / name, kind, own);
  }
  ++own.usage.other.files;
  ++sum_.usage.other.files;
  return own.result();
}

ExperimentUsage UsageMeter::sum() const { return sum_.result(); }

}  // namespace waypost::store
