#include "store/index/change_hints.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tuple>

#include "store/base/hash.hpp"
#include "store/format/file_names.hpp"

namespace waypost::store {
namespace {

/// In a shared store, somebody else may have put a link or a pipe in the file's place.
constexpr int hints_open_flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

}  // namespace

std::size_t hint_slot_of(std::string_view key) {
  return checksum(key) % std::tuple_size_v<ChangeHints>;
}

void leave_change_hint(const Path& experiment) {
  const auto value = static_cast<ChangeHints::value_type>(checksum(random_hex(16)));
  const auto offset =
      static_cast<off_t>(hint_slot_of(experiment.filename().native()) * sizeof value);
  const int descriptor = ::open((experiment.parent_path() / hints_file).c_str(),
                                O_WRONLY | O_CREAT | hints_open_flags, DEFFILEMODE);
  if (descriptor < 0) return;
  std::ignore = ::pwrite(descriptor, &value, sizeof value, offset);
  // NFS sends the bytes when the file is closed, and a reader that then opens it gets them.
  ::close(descriptor);
}

ChangeHints read_change_hints(const Path& root) {
  ChangeHints hints{};
  const int descriptor = ::open((root / hints_file).c_str(), O_RDONLY | hints_open_flags);
  if (descriptor < 0) return hints;
  std::ignore = ::read(descriptor, hints.data(), sizeof hints);
  ::close(descriptor);
  return hints;
}

}  // namespace waypost::store
