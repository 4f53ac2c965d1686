#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <waypost/error.hpp>

// The filesystem calls that the store relies on. Failures throw `Error`: `not_found` for a file
// that is missing or stale, else `io`. Modes are left to the umask and the folder's group.
namespace waypost::store {

using Path = std::filesystem::path;

/// Ends the name of a file that is still being written, which readers ignore and `gc` removes.
inline constexpr std::string_view temporary_suffix = ".tmp";

/// Throws for the current `errno`.
[[noreturn]] void throw_system_error(std::string_view operation, const Path& object);

/// Takes a file's bytes, block by block.
using BlockSink = std::function<void(std::string_view)>;

/// An open file. It is not inherited by programs that this process starts.
class File {
 public:
  static File open_to_read(const Path& path);
  static File open_to_write(const Path& path);
  /// Fails if the name exists.
  static File create(const Path& path);

  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}
  File& operator=(File&& other) noexcept;
  ~File();

  void seek(std::uint64_t offset) const;
  /// Reads until `count` bytes or the end of the file, and returns how many came.
  std::size_t read(char* into, std::size_t count) const;
  [[nodiscard]] std::string read_at(std::uint64_t offset, std::size_t count) const;
  /// Writes everything or returns false, with `errno` set and perhaps a part written.
  [[nodiscard]] bool try_write_at(std::uint64_t offset, std::string_view bytes) const noexcept;
  void write_at(std::uint64_t offset, std::string_view bytes) const;
  /// Takes from the group and from others each permission that `source` does not give them. Call it
  /// before writing a copy of `source`. On a filesystem without modes it does nothing.
  void restrict_to(const Path& source) const;
  /// Takes an advisory lock, which lasts until the file is closed. Returns false if another process
  /// holds it. No data depends on this, since a network filesystem may ignore it.
  [[nodiscard]] bool try_lock() const;
  /// Also fails if the file was deleted, since its bytes are then as good as lost.
  void sync() const;

 private:
  File(Path path, int flags, std::string_view operation);

  int descriptor_;
  Path path_;
};

void for_each_block(const Path& file, const BlockSink& on_block);
/// Throws `invalid` for a file of more than `bytes_max`.
std::string read_file(const Path& file, std::size_t bytes_max);

/// Whether somebody who may read `other` may not read `file`, going by their modes and groups.
bool is_more_private(const Path& file, const Path& other);

/// Creates `file` and syncs its bytes, but not its name. A failure leaves no file.
void write_synced(const Path& file, std::string_view bytes);
/// Makes `file` appear whole or not at all, also across a power cut.
void write_atomically(const Path& file, std::string_view bytes, const Path& temporary);
/// The second half of `write_atomically`, for a `temporary` that is already synced.
void rename_synced(const Path& temporary, const Path& file);
void sync_folder(const Path& folder);
/// Creates the folder and its missing parents, durably. Returns whether this call created it.
bool make_folders(const Path& folder);

/// `folder / relative` for a path that a stored file names. Throws `damaged` if it would lead out.
Path safe_join(const Path& folder, const Path& relative);

/// In no order. A missing folder has none.
void for_each_name(const Path& folder, const std::function<void(std::string_view)>& use);
/// The same names, sorted.
std::vector<std::string> list_folder(const Path& folder);
/// Unlike `std::filesystem::exists`, throws `Error` when it cannot tell.
bool is_present(const Path& path);
/// Removes a file or a tree. One that is already gone is fine.
void remove_tree(const Path& path);
/// For clean-up after another failure, which is the one to report.
void try_remove_tree(const Path& path) noexcept;

struct Filesystem {
  std::string name;
  /// A write cannot wait for a server, so the logging call may do it itself.
  bool is_local = false;
  bool is_in_memory = false;
  std::uint64_t free_bytes = 0;
};

Filesystem filesystem_of(const Path& path);

}  // namespace waypost::store
