#include "store/base/change_stamp.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>

#include "store/base/bytes.hpp"
#include "store/base/hash.hpp"

namespace waypost::store {
namespace {

// These repeat four names of store/format/file_names.hpp, which is in a higher layer.
constexpr std::string_view growing_file_suffix = ".journal";
constexpr std::array<std::string_view, 2> payload_folders{"checkpoints", "files"};

/// Makes NFS forget a file's cached attributes. NFS answers `stat` from its cache for up to a
/// minute, but asks the server when a file is opened.
void refresh_attributes(int folder, const char* name) {
  const int descriptor = ::openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor >= 0) ::close(descriptor);
}

std::uint64_t stamp_of_folder(int parent, const char* folder, int levels_left);

std::uint64_t stamp_of_entry(int folder, const char* entry, int levels_left) {
  const std::string_view name = entry;
  if (name.starts_with('.') || (levels_left == 0 && name == "uploads")) return 0;
  if (name.ends_with(growing_file_suffix)) refresh_attributes(folder, entry);
  struct stat status{};
  ::fstatat(folder, entry, &status, 0);
  std::array<std::int64_t, 4> attributes{status.st_size, status.st_ctim.tv_sec,
                                         status.st_ctim.tv_nsec};
  const bool is_payload = std::ranges::count(payload_folders, name) > 0;
  if (S_ISDIR(status.st_mode) && !is_payload && levels_left > 0)
    attributes[3] = static_cast<std::int64_t>(stamp_of_folder(folder, entry, levels_left - 1));
  return checksum({reinterpret_cast<const char*>(attributes.data()), sizeof attributes},
                  checksum(name));
}

// System calls are most of a large store's listing, and `readdir` would make half as many again.
std::uint64_t stamp_of_folder(int parent, const char* folder, int levels_left) {
  const int descriptor = ::openat(parent, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  // The entries' hashes are added, so that the order of the listing does not matter.
  std::uint64_t sum = 1;
  alignas(dirent64) std::array<char, 8192> entries;
  for (long bytes = 0;
       (bytes = ::syscall(SYS_getdents64, descriptor, entries.data(), entries.size())) > 0;) {
    for (const char* entry = entries.data(); entry < entries.data() + bytes;
         entry += load<std::uint16_t>(entry + offsetof(dirent64, d_reclen))) {
      sum += stamp_of_entry(descriptor, entry + offsetof(dirent64, d_name), levels_left);
    }
  }
  ::close(descriptor);
  return sum;
}

}  // namespace

std::uint64_t change_stamp_of(const Path& folder, Ledgers ledgers) {
  constexpr int ledger_levels = 3;  // uploads/SERVER/LEASE
  return stamp_of_folder(AT_FDCWD, folder.c_str(),
                         ledgers == Ledgers::included ? ledger_levels : 0);
}

}  // namespace waypost::store
