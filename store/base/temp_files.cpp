#include "store/base/temp_files.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "store/base/environment.hpp"
#include "store/base/hash.hpp"
#include "store/base/interruption.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::store {
namespace {

constexpr std::string_view temp_file_prefix = ".waypost-";

}  // namespace

Path temporary_folder() {
  const std::string chosen = get_env("TMPDIR");
  return chosen.empty() ? "/tmp" : std::filesystem::absolute(chosen);
}

TempFolder::TempFolder() : path_(temporary_folder() / concat("waypost-", random_hex(16))) {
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
    if (!name.starts_with(temp_file_prefix) || !name.ends_with(temporary_suffix)) continue;
    try {
      // Where locks do not work, a live owner loses its file. Its rename then fails with a message.
      if (File::open_to_write(folder / name).try_lock()) remove_tree(folder / name);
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

void TempFile::cut_to(std::uint64_t size) {
  flush();
  if (::truncate(path_.c_str(), static_cast<off_t>(size)) != 0) throw_system_error("write", path_);
  written_ = size;
}

void TempFile::rename_to(const Path& target) {
  flush();
  file_.sync();
  rename_synced(path_, target);
}

}  // namespace waypost::store
