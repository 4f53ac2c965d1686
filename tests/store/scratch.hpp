// A temporary store for one test, with a single experiment, and helpers to change its files.
#pragma once

#include <fstream>
#include <string>

#include <waypost/waypost.hpp>

#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/format/file_names.hpp"
#include "store/read/experiment.hpp"

namespace waypost::test {

inline constexpr const char* key = "0123456789abcdef0123456789abcdef";

/// The store is created by its first user, and is removed when this object is destroyed.
class Scratch {
 public:
  Scratch() = default;
  ~Scratch() { store::try_remove_tree(root_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  [[nodiscard]] const store::Path& root() const { return root_; }
  [[nodiscard]] store::Path folder() const { return root_ / key; }

  /// Starts an offline run of the experiment, which captures nothing and prints nothing.
  [[nodiscard]] Run start(Role role = Role::training) const {
    return waypost::start({.key = key,
                           .mode = Mode::get_or_create,
                           .online = false,
                           .store = root_,
                           .role = role,
                           .capture = Capture::nothing(),
                           .on_message = [](std::string_view /*line*/) {}});
  }

  /// Returns the first of the experiment's files whose name has this suffix, or an empty path.
  [[nodiscard]] store::Path file(std::string_view suffix) const {
    for (const std::string& name : store::list_folder(folder())) {
      if (name.ends_with(suffix)) return folder() / name;
    }
    return {};
  }

 private:
  store::Path root_ =
      std::filesystem::temp_directory_path() / ("waypost-test-" + store::random_hex(12));
};

inline std::string bytes_of(const store::Path& file) {
  return store::read_file(file, 64 * store::mebibyte);
}

inline void overwrite(const store::Path& file, const std::string& bytes) {
  store::remove_tree(file);  // Truncating would make ext4 write it out each time.
  std::ofstream(file, std::ios::binary) << bytes;
}

}  // namespace waypost::test
