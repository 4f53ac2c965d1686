#include "store/scratch.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "store/hash.hpp"
#include "store/interruption.hpp"
#include "store/limits.hpp"
#include "store/naming.hpp"
#include "store/settings.hpp"
#include "store/text.hpp"

namespace waypost::store {

Path temporary_folder() {
  const std::string chosen = variable("TMPDIR");
  return chosen.empty() ? "/tmp" : std::filesystem::absolute(chosen);
}

ScratchFolder::ScratchFolder() : path_(temporary_folder() / concat("waypost-", random_hex(16))) {
  if (::mkdir(path_.c_str(), S_IRWXU) != 0) {
    throw_system_error("create a folder in TMPDIR,", path_.parent_path());
  }
}

ScratchFolder::ScratchFolder(const Path& store)
    : path_(store / concat(random_hex(32), temporary_suffix)) {
  make_folders(path_);
}

Path ScratchFolder::make(std::string_view name) const {
  const Path folder = path_ / random_hex(12) / name;
  make_folders(folder);
  return folder;
}

ScratchFile::ScratchFile(const Path& folder)
    : path_(folder / concat(".waypost-", random_hex(12), temporary_suffix)),
      file_(File::create(path_)) {}

void ScratchFile::append(std::string_view bytes) {
  pending_ += bytes;
  if (pending_.size() >= 256 * kibibyte) flush();
}

void ScratchFile::flush() {
  throw_if_interrupted();
  file_.write_at(written_, pending_);
  written_ += pending_.size();
  pending_.clear();
}

void ScratchFile::cut_to(std::uint64_t size) {
  flush();
  if (::truncate(path_.c_str(), static_cast<off_t>(size)) != 0) throw_system_error("write", path_);
  written_ = size;
}

void ScratchFile::publish_as(const Path& target) {
  flush();
  file_.sync();
  rename_synced(path_, target);
}

}  // namespace waypost::store
