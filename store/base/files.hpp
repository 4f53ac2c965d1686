// The filesystem calls that the store relies on, including those that make data survive a power
// cut: a file's bytes are durable after `File::sync`, and its name after `sync_folder`.
//
// Failures throw `Error` with the path and a cure: `not_found` for a file that is missing or stale,
// and otherwise `io`. Modes are left to the umask and the folder's group, so that a team can share
// a store.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <waypost/error.hpp>

namespace waypost::store {

using Path = std::filesystem::path;

/// Ends the name of a file that is still being written, which readers ignore and `gc` removes.
inline constexpr std::string_view temporary_suffix = ".tmp";

/// Throws "cannot OPERATION OBJECT: REASON" for the current `errno`.
[[noreturn]] void throw_system_error(std::string_view operation, const Path& object);

/// Is called with a file's bytes, block by block. A block is valid only during the call.
using BlockSink = std::function<void(std::string_view)>;

/// Owns an open file, which programs that this process starts do not inherit. Reads share one
/// position, so they are for one thread at a time.
class File {
 public:
  static File open_to_read(const Path& path);
  /// Opens an existing file for reading and writing, and keeps its content.
  static File open_to_write(const Path& path);
  /// Creates a new file, and fails if the name exists.
  static File create(const Path& path);
  /// Does the same, but only the returned `File` can write to it.
  static File create_read_only(const Path& path);

  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}
  File& operator=(File&& other) noexcept;
  ~File();

  void seek(std::uint64_t offset) const;
  /// Reads until `count` bytes or the end of the file, and returns how many it has read.
  std::size_t read(char* into, std::size_t count) const;
  /// Reads from the position to the end, in blocks of 256 KiB. The last is shorter, or empty.
  void for_each_block(const BlockSink& on_block) const;
  /// Seeks and reads. The result is shorter than `count` if the file ends first.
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
  /// Makes the written bytes durable. It also fails if the file was deleted, since they are then
  /// lost.
  void sync() const;

 private:
  friend void sync_filesystem(const Path& folder);

  File(Path path, int flags, std::string_view operation, unsigned mode = 0666);

  int descriptor_;
  Path path_;
};

/// Reads a whole file, as `File::for_each_block` does.
void for_each_block(const Path& file, const BlockSink& on_block);
/// Returns the file's bytes. Throws `invalid` if it has more than `bytes_max`.
std::string read_file(const Path& file, std::size_t bytes_max);

/// Whether somebody who may read `other` may not read `file`, going by their modes and groups.
bool is_more_private(const Path& file, const Path& other);

/// Takes away everybody's permission to write. It does nothing to another user's file, or on a
/// filesystem without modes.
void make_read_only(const Path& file);

/// Creates `file` and syncs its bytes, but not its name. A failure leaves no file.
void write_synced(const Path& file, std::string_view bytes);
/// Makes `file` appear whole or not at all, also across a power cut, in place of any earlier file.
/// `temporary` is an unused name on the same filesystem, which a crash may leave behind.
void write_atomically(const Path& file, std::string_view bytes, const Path& temporary);
/// Is the second half of `write_atomically`, for a `temporary` that is already synced. If the
/// rename fails, `temporary` is removed.
void rename_synced(const Path& temporary, const Path& file);
/// Makes the creations, renames and removals in the folder durable.
void sync_folder(const Path& folder);
/// Makes all that was written to the folder's filesystem durable, by whatever process. This does
/// not reach the server of every network filesystem.
void sync_filesystem(const Path& folder);
/// Creates the folder and its missing parents, durably. Returns whether this call created it.
bool make_folders(const Path& folder);

/// Returns `folder / relative`, for a path that comes from a stored file and so cannot be trusted.
/// Throws `damaged` if it is empty or absolute, or has `.` or `..` in it.
Path safe_join(const Path& folder, const Path& relative);

/// Calls `use` with the name of each entry, in no particular order. A missing folder has none.
void for_each_name(const Path& folder, const std::function<void(std::string_view)>& use);
/// Returns the same names, sorted.
std::vector<std::string> list_folder(const Path& folder);
/// Unlike `std::filesystem::exists`, throws `Error` when it cannot tell.
bool is_present(const Path& path);
/// Removes a file or a tree, without following links. A path that is already gone is no error.
void remove_tree(const Path& path);
/// Ignores failure. This is for cleaning up after another failure, which is the one to report.
void try_remove_tree(const Path& path) noexcept;

/// What a run and `waypost doctor` need to know about the filesystem of a store.
struct Filesystem {
  /// A name for people, such as "NFS".
  std::string name;
  /// A write cannot wait for a server, so the logging call may do it itself.
  bool is_local = false;
  /// Nothing on it survives a reboot.
  bool is_in_memory = false;
  std::uint64_t free_bytes = 0;
};

/// A type that `known_filesystems` in files.cpp does not list counts as not local.
Filesystem filesystem_of(const Path& path);

}  // namespace waypost::store

namespace waypost {
using store::Path;  // All modules use it too often to qualify it.
}
