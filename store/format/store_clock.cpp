#include "store/format/store_clock.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "store/base/clock.hpp"
#include "store/format/file_names.hpp"

namespace waypost::store {

std::optional<std::int64_t> measure_clock_offset_ms(const Path& file) {
  struct stat status{};
  if (::utimensat(AT_FDCWD, file.c_str(), nullptr, AT_SYMLINK_NOFOLLOW) != 0 ||
      ::lstat(file.c_str(), &status) != 0) {
    return std::nullopt;
  }
  const std::int64_t offset_ms =
      (status.st_mtim.tv_sec * 1000) + (status.st_mtim.tv_nsec / 1'000'000) - now_ms();
  return std::chrono::milliseconds(std::abs(offset_ms)) > clock_tolerance ? offset_ms : 0;
}

std::optional<std::int64_t> reader_clock_offset_ms(const Path& root) {
  struct Measurement {
    std::size_t root_hash = 0;
    std::int64_t time_ms = 0;
    std::optional<std::int64_t> offset_ms{};
  };
  thread_local Measurement last;
  if (last.root_hash != hash_value(root) ||
      std::chrono::abs(age_of(last.time_ms)) > std::chrono::minutes(1)) {
    last = {hash_value(root), now_ms(), measure_clock_offset_ms(root / hints_file)};
  }
  return last.offset_ms;
}

}  // namespace waypost::store
