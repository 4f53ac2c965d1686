#include "tools/query/fingerprint.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "store/hash.hpp"
#include "store/naming.hpp"

namespace waypost::query {
namespace {

/// NFS answers `stat` from its cache for up to a minute, but asks the server when a file is opened.
void refresh_attributes(int folder, const char* name) {
  const int descriptor = ::openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor >= 0) ::close(descriptor);
}

// Paths are relative to an open folder, which halves the time of a large store's listing.
std::uint64_t fingerprint_at(int parent, const char* folder, int levels_left) {
  const int descriptor = ::openat(parent, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  const std::unique_ptr<DIR, decltype([](DIR* open) { ::closedir(open); })> stream(
      ::fdopendir(descriptor));
  if (!stream) {
    ::close(descriptor);
    return 0;
  }
  std::uint64_t sum = 1;
  while (const dirent* const entry = ::readdir(stream.get())) {
    const std::string_view name = entry->d_name;
    if (name.starts_with('.')) continue;
    if (name.ends_with(store::journal_suffix)) refresh_attributes(descriptor, entry->d_name);
    struct stat status{};
    ::fstatat(descriptor, entry->d_name, &status, 0);
    std::array<std::int64_t, 4> facts{status.st_size, status.st_ctim.tv_sec,
                                      status.st_ctim.tv_nsec};
    const bool is_bulk = name == store::checkpoints_folder || name == store::files_folder;
    if (S_ISDIR(status.st_mode) && !is_bulk && levels_left > 0)
      facts[3] =
          static_cast<std::int64_t>(fingerprint_at(descriptor, entry->d_name, levels_left - 1));
    sum += store::checksum({reinterpret_cast<const char*>(facts.data()), sizeof facts},
                           store::checksum(name));
  }
  return sum;
}

}  // namespace

std::uint64_t fingerprint_of(const store::Path& folder) {
  constexpr int ledger_levels = 3;  // uploads/SERVER/TURN
  return fingerprint_at(AT_FDCWD, folder.c_str(), ledger_levels);
}

}  // namespace waypost::query
