#include "store/base/temp_files.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>

#include "store/base/environment.hpp"
#include "store/base/hash.hpp"
#include "store/base/interruption.hpp"
#include "store/base/limits.hpp"
#include "store/base/process.hpp"
#include "store/base/text.hpp"

namespace waypost::store {
namespace {

constexpr std::string_view temp_file_prefix = ".waypost-";

/// Starts the names of the folders that the processes of one machine make in `TMPDIR`. The owner's
/// pid and start time follow, since a lock would cost a descriptor for each folder.
std::string temp_folder_prefix(const ProcessIdentity& process) {
  return concat("waypost-", content_hash(process.machine).substr(0, 12), "-");
}

/// Removes this user's folders whose owners are proven dead.
void remove_abandoned_temp_folders(const Path& parent, ProcessIdentity owner) {
  const std::string prefix = temp_folder_prefix(owner);
  const auto remove_if_abandoned = [&](std::string_view name) {
    if (!name.starts_with(prefix)) return;
    const auto fields = split(name.substr(prefix.size()), "-");
    struct stat status{};
    if (fields.size() != 3 || ::lstat((parent / name).c_str(), &status) != 0) return;
    owner.pid = parse_number<std::int64_t>(fields[0]).value_or(0);
    owner.start_ticks = parse_number<std::uint64_t>(fields[1]).value_or(0);
    if (status.st_uid == ::geteuid() && liveness_of(owner) == Liveness::gone)
      try_remove_tree(parent / name);
  };
  try {
    for_each_name(parent, remove_if_abandoned);
  } catch (const Error&) {
    return;  // Some sites let nobody list /tmp.
  }
}

Path new_temp_folder_path() {
  static std::atomic_flag has_cleaned_up;
  const ProcessIdentity self = this_process();
  if (!has_cleaned_up.test_and_set()) remove_abandoned_temp_folders(temporary_folder(), self);
  return temporary_folder() /
         concat(temp_folder_prefix(self), self.pid, "-", self.start_ticks, "-", random_hex(16));
}

}  // namespace

Path temporary_folder() {
  const std::string chosen = get_env("TMPDIR");
  return chosen.empty() ? "/tmp" : std::filesystem::absolute(chosen);
}

TempFolder::TempFolder() : path_(new_temp_folder_path()) {
  if (::mkdir(path_.c_str(), S_IRWXU) != 0) {
    throw_system_error("create a folder in TMPDIR,", path_.parent_path());
  }
}

TempFolder::TempFolder(const Path& store)
    : path_(store / concat(random_hex(32), temporary_suffix)) {
  make_folders(path_);
}

Path TempFolder::make(std::string_view name) const {
  const Path folder = path_ / random_hex(12) / name;
  make_folders(folder);
  return folder;
}

void remove_abandoned_temp_files(const Path& folder) {
  for (const std::string& name : list_folder(folder)) {
    const std::size_t suffix_at = name.find(temporary_suffix);
    if (!name.starts_with(temp_file_prefix) || suffix_at == std::string::npos) continue;
    const Path owner = folder / name.substr(0, suffix_at + temporary_suffix.size());
    try {
      // Where locks do not work, a live owner loses its file. Its rename then fails with a message.
      if (!is_present(owner) || File::open_to_write(owner).try_lock()) remove_tree(folder / name);
    } catch (const Error&) {
      continue;  // It is gone already, or it is another user's.
    }
  }
}

TempFile::TempFile(const Path& folder)
    : path_(folder / concat(temp_file_prefix, random_hex(12), temporary_suffix)),
      file_(File::create(path_)) {
  [[maybe_unused]] const bool shows_that_it_is_in_use = file_.try_lock();
}

void TempFile::append(std::string_view bytes) {
  pending_ += bytes;
  if (pending_.size() >= 256 * kibibyte) flush();
}

void TempFile::flush() {
  throw_if_interrupted();
  file_.write_at(written_, pending_);
  written_ += pending_.size();
  pending_.clear();
}

void TempFile::rename_to(const Path& target) {
  flush();
  file_.sync();
  rename_synced(path_, target);
}

}  // namespace waypost::store
