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

// These repeat five names of store/format/file_names.hpp, which is in a higher layer.
constexpr std::string_view growing_file_suffix = ".journal";
constexpr std::array<std::string_view, 3> payload_folders{"artifacts", "checkpoints", "files"};

/// Makes NFS forget a file's cached attributes. NFS answers `stat` from its cache for up to a
/// minute, but asks the server when a file is opened.
void refresh_attributes(int folder, const char* name) {
  const int descriptor = ::openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor >= 0) ::close(descriptor);
}

class FolderScanner {
 public:
  explicit FolderScanner(Ledgers ledgers) : depth_max_(ledgers == Ledgers::included ? 3 : 0) {}

  FolderScan scan(const Path& folder) && {
    scan_.stamp = stamp_of_folder(AT_FDCWD, folder.c_str(), 0);
    return std::move(scan_);
  }

 private:
  std::uint64_t stamp_of_entry(int folder, const char* entry, int depth) {
    const std::string_view name = entry;
    if (name.starts_with('.') || (depth == depth_max_ && name == "uploads")) return 0;
    const bool is_journal = name.ends_with(growing_file_suffix);
    if (is_journal) refresh_attributes(folder, entry);
    struct stat status{};
    ::fstatat(folder, entry, &status, 0);
    scan_.calls += is_journal ? 3 : 1;
    if (is_journal && depth == 0)
      scan_.journals.push_back({entry, status.st_size, status.st_mtim.tv_sec * 1000});
    std::array<std::int64_t, 4> attributes{status.st_size, status.st_ctim.tv_sec,
                                           status.st_ctim.tv_nsec};
    const bool is_payload = std::ranges::count(payload_folders, name) > 0;
    if (S_ISDIR(status.st_mode) && !is_payload && depth < depth_max_)
      attributes[3] = static_cast<std::int64_t>(stamp_of_folder(folder, entry, depth + 1));
    return checksum({reinterpret_cast<const char*>(attributes.data()), sizeof attributes},
                    checksum(name));
  }

  // System calls are most of a large store's listing, and `readdir` would make half as many again.
  std::uint64_t stamp_of_folder(int parent, const char* folder, int depth) {
    scan_.calls += 3;  // They open the folder, find its end, and close it.
    const int descriptor = ::openat(parent, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) return 0;
    // The entries' hashes are added, so that the order of the listing does not matter.
    std::uint64_t sum = 1;
    alignas(dirent64) std::array<char, 8192> entries;
    for (long bytes = 0;
         (bytes = ::syscall(SYS_getdents64, descriptor, entries.data(), entries.size())) > 0;) {
      ++scan_.calls;
      for (const char* entry = entries.data(); entry < entries.data() + bytes;
           entry += load<std::uint16_t>(entry + offsetof(dirent64, d_reclen))) {
        sum += stamp_of_entry(descriptor, entry + offsetof(dirent64, d_name), depth);
      }
    }
    ::close(descriptor);
    return sum;
  }

  /// A ledger's files are three levels down, in `uploads/SERVER/LEASE`.
  int depth_max_;
  FolderScan scan_;
};

}  // namespace

FolderScan scan_folder(const Path& folder, Ledgers ledgers) {
  return FolderScanner(ledgers).scan(folder);
}

std::uint64_t change_stamp_of(const Path& folder, Ledgers ledgers) {
  return scan_folder(folder, ledgers).stamp;
}

}  // namespace waypost::store
