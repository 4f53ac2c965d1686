#include "store/base/change_stamp.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstddef>

#include "store/base/bytes.hpp"
#include "store/base/hash.hpp"
#include "store/format/file_names.hpp"

namespace waypost::query {
namespace {

/// NFS answers `stat` from its cache for up to a minute, but asks the server when a file is opened.
void refresh_attributes(int folder, const char* name) {
  const int descriptor = ::openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor >= 0) ::close(descriptor);
}

std::uint64_t fingerprint_at(int parent, const char* folder, int levels_left);

std::uint64_t fingerprint_of_entry(int folder, const char* entry, int levels_left) {
  const std::string_view name = entry;
  if (name.starts_with('.')) return 0;
  if (name.ends_with(store::journal_suffix)) refresh_attributes(folder, entry);
  struct stat status{};
  ::fstatat(folder, entry, &status, 0);
  std::array<std::int64_t, 4> facts{status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  const bool is_bulk = name == store::checkpoints_folder || name == store::files_folder;
  if (S_ISDIR(status.st_mode) && !is_bulk && levels_left > 0)
    facts[3] = static_cast<std::int64_t>(fingerprint_at(folder, entry, levels_left - 1));
  return store::checksum({reinterpret_cast<const char*>(facts.data()), sizeof facts},
                         store::checksum(name));
}

// System calls are most of a large store's listing, and `readdir` would make half as many again.
std::uint64_t fingerprint_at(int parent, const char* folder, int levels_left) {
  const int descriptor = ::openat(parent, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  std::uint64_t sum = 1;
  alignas(dirent64) std::array<char, 8192> entries;
  for (long bytes = 0;
       (bytes = ::syscall(SYS_getdents64, descriptor, entries.data(), entries.size())) > 0;) {
    for (const char* entry = entries.data(); entry < entries.data() + bytes;
         entry += store::load<std::uint16_t>(entry + offsetof(dirent64, d_reclen))) {
      sum += fingerprint_of_entry(descriptor, entry + offsetof(dirent64, d_name), levels_left);
    }
  }
  ::close(descriptor);
  return sum;
}

}  // namespace

std::uint64_t change_stamp_of(const store::Path& folder) {
  constexpr int ledger_levels = 3;  // uploads/SERVER/TURN
  return fingerprint_at(AT_FDCWD, folder.c_str(), ledger_levels);
}

}  // namespace waypost::query
