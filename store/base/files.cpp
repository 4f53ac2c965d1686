#include "store/base/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

#include <waypost/error.hpp>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::store {
namespace {

std::string_view cure_for(int code) {
  if (code == ENOSPC || code == EDQUOT) return "; free some space";
  if (code == EFBIG) return "; this filesystem limits the size of a file";
  if (code == EACCES || code == EPERM || code == EROFS) return "; check its permissions";
  return "";
}

struct KnownFilesystem {
  std::uint32_t magic;
  std::string_view name;
  bool is_local;
};

constexpr std::array<KnownFilesystem, 15> known_filesystems{{
    {0xEF53, "ext4", true},
    {0x58465342, "XFS", true},
    {0x9123683E, "Btrfs", true},
    {0x2FC12FC1, "ZFS", true},
    {0x01021994, "tmpfs", true},
    {0x794C7630, "overlay", true},
    {0x6969, "NFS", false},
    {0x0BD00BD0, "Lustre", false},
    {0x47504653, "GPFS", false},
    {0x19830326, "BeeGFS", false},
    {0x00C36400, "Ceph", false},
    {0xFE534D42, "SMB", false},
    {0x65735546, "FUSE", false},
    {0x2011BAB0, "exFAT", false},
    {0x4D44, "FAT", false},
}};

/// Returns the permissions that `copy` may have without showing `source` to anyone new.
mode_t mode_allowed_by(const Path& source, const struct stat& copy) {
  struct stat status{};
  if (::stat(source.c_str(), &status) != 0) return copy.st_mode;
  const bool others_read = (status.st_mode & S_IROTH) != 0;
  const bool group_reads = (status.st_mode & S_IRGRP) != 0 && status.st_gid == copy.st_gid;
  mode_t taken = others_read ? 0 : S_IRWXO;
  if (!others_read && !group_reads) taken |= S_IRWXG;
  return copy.st_mode & ~taken;
}

}  // namespace

void throw_system_error(std::string_view operation, const Path& object) {
  const int code = errno;
  throw Error(code == ENOENT || code == ESTALE ? ErrorKind::not_found : ErrorKind::io,
              concat("cannot ", operation, " ", object, ": ", std::generic_category().message(code),
                     cure_for(code)));
}

File::File(Path path, int flags, std::string_view operation, unsigned mode)
    : descriptor_(
          static_cast<int>(TEMP_FAILURE_RETRY(::open(path.c_str(), flags | O_CLOEXEC, mode)))),
      path_(std::move(path)) {
  if (descriptor_ < 0) throw_system_error(operation, path_);
  if (descriptor_ <= STDERR_FILENO) {
    // The program closed a standard stream. What it prints must not land in this file.
    const int low = std::exchange(descriptor_, ::fcntl(descriptor_, F_DUPFD_CLOEXEC, 3));
    ::close(low);
    if (descriptor_ < 0) throw_system_error(operation, path_);
  }
}

File File::open_to_read(const Path& path) { return {path, O_RDONLY, "open"}; }
File File::open_to_write(const Path& path) { return {path, O_RDWR, "open"}; }
File File::create(const Path& path) { return {path, O_RDWR | O_CREAT | O_EXCL, "create"}; }
File File::create_read_only(const Path& path) {
  return {path, O_RDWR | O_CREAT | O_EXCL, "create", 0444};
}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::size_t File::read(char* into, std::size_t count) const {
  std::size_t done = 0;
  while (done < count) {
    const ssize_t got = TEMP_FAILURE_RETRY(::read(descriptor_, into + done, count - done));
    if (got < 0) throw_system_error("read", path_);
    if (got == 0) break;
    done += static_cast<std::size_t>(got);
  }
  return done;
}

void File::seek(std::uint64_t offset) const {
  if (::lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET) < 0) {
    throw_system_error("read", path_);
  }
}

std::string File::read_at(std::uint64_t offset, std::size_t count) const {
  seek(offset);
  std::string bytes(count, '\0');
  bytes.resize(read(bytes.data(), count));
  return bytes;
}

bool File::try_write_at(std::uint64_t offset, std::string_view bytes) const noexcept {
  while (!bytes.empty()) {
    const ssize_t wrote = TEMP_FAILURE_RETRY(
        ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (wrote == 0) errno = ENOSPC;
    if (wrote <= 0) return false;
    offset += static_cast<std::uint64_t>(wrote);
    bytes.remove_prefix(static_cast<std::size_t>(wrote));
  }
  return true;
}

void File::write_at(std::uint64_t offset, std::string_view bytes) const {
  if (!try_write_at(offset, bytes)) throw_system_error("write", path_);
}

void File::restrict_to(const Path& source) const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) throw_system_error("examine", path_);
  const mode_t allowed = mode_allowed_by(source, status);
  if (allowed != status.st_mode) ::fchmod(descriptor_, allowed & ALLPERMS);
}

bool File::try_lock() const {
  return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

bool is_more_private(const Path& file, const Path& other) {
  struct stat status{};
  return ::stat(other.c_str(), &status) == 0 && mode_allowed_by(file, status) != status.st_mode;
}

void make_read_only(const Path& file) {
  using std::filesystem::perms;
  std::error_code ignored;
  permissions(file, perms::owner_write | perms::group_write | perms::others_write,
              std::filesystem::perm_options::remove, ignored);
}

void sync_filesystem(const Path& folder) {
  if (::syncfs(File::open_to_read(folder).descriptor_) != 0) throw_system_error("sync", folder);
}

void File::sync() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) throw_system_error("sync", path_);
  const bool is_folder = S_ISDIR(status.st_mode);
  if (!is_folder && status.st_nlink == 0) {
    errno = ENOENT;
    throw_system_error("sync", path_);
  }
  // Some network and FUSE filesystems have no way to sync a folder, and say so with EINVAL.
  if (TEMP_FAILURE_RETRY(::fsync(descriptor_)) != 0 && (!is_folder || errno != EINVAL)) {
    throw_system_error("sync", path_);
  }
}

void File::for_each_block(const BlockSink& on_block) const {
  using Block = std::array<char, 256 * kibibyte>;
  const auto block = std::make_unique_for_overwrite<Block>();
  for (std::size_t got = block->size(); got == block->size();) {
    got = read(block->data(), block->size());
    on_block({block->data(), got});
  }
}

void for_each_block(const Path& file, const BlockSink& on_block) {
  File::open_to_read(file).for_each_block(on_block);
}

std::string read_file(const Path& file, std::size_t bytes_max) {
  std::string bytes;
  std::error_code has_no_size;
  const std::uintmax_t size = std::filesystem::file_size(file, has_no_size);
  const bool is_too_large = size > bytes_max && !has_no_size;
  if (size <= bytes_max && !has_no_size) bytes.reserve(size);
  for_each_block(file, [&](std::string_view block) {
    if (is_too_large || bytes.size() + block.size() > bytes_max) {
      throw Error(ErrorKind::invalid,
                  concat(file, " is larger than the limit of ", format_bytes(bytes_max)));
    }
    bytes += block;
  });
  return bytes;
}

void write_synced(const Path& file, std::string_view bytes) {
  const File output = File::create(file);
  try {
    output.write_at(0, bytes);
    output.sync();
  } catch (const Error&) {
    try_remove_tree(file);
    throw;
  }
}

void write_atomically(const Path& file, std::string_view bytes, const Path& temporary) {
  write_synced(temporary, bytes);
  rename_synced(temporary, file);
}

void rename_synced(const Path& temporary, const Path& file) {
  if (::rename(temporary.c_str(), file.c_str()) != 0) {
    const int code = errno;
    try_remove_tree(temporary);
    errno = code;
    throw_system_error("publish", file);
  }
  sync_folder(file.parent_path());
}

void sync_folder(const Path& folder) { File::open_to_read(folder.empty() ? "." : folder).sync(); }

bool make_folders(const Path& folder) {
  if (folder.empty() || is_present(folder)) return false;
  make_folders(folder.parent_path());
  const bool created = ::mkdir(folder.c_str(), 0777) == 0;
  if (!created && errno != EEXIST) throw_system_error("create", folder);
  try {
    sync_folder(folder.parent_path());
  } catch (const Error&) {
    // Left in place, the folder would pass for durable on the next call.
    if (created) ::rmdir(folder.c_str());
    throw;
  }
  return created;
}

Path safe_join(const Path& folder, const Path& relative) {
  const auto is_dots = [](const Path& part) { return part == "." || part == ".."; };
  if (relative.empty() || relative.is_absolute() || std::ranges::any_of(relative, is_dots)) {
    throw Error(ErrorKind::damaged,
                concat("a record names ", in_quotes(relative.native()), ", outside of ", folder));
  }
  return folder / relative;
}

void for_each_name(const Path& folder, const std::function<void(std::string_view)>& use) {
  const std::unique_ptr<DIR, decltype([](DIR* open) { ::closedir(open); })> stream(
      ::opendir(folder.c_str()));
  if (!stream) {
    if (errno == ENOENT) return;
    throw_system_error("list", folder);
  }
  for (;;) {
    errno = 0;
    const dirent* const entry = ::readdir(stream.get());
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") use(name);
  }
  if (errno != 0) throw_system_error("list", folder);
}

std::vector<std::string> list_folder(const Path& folder) {
  std::vector<std::string> names;
  for_each_name(folder, [&](std::string_view name) { names.emplace_back(name); });
  std::ranges::sort(names);
  return names;
}

bool is_present(const Path& path) {
  if (::access(path.c_str(), F_OK) == 0) return true;
  if (errno == ENOENT || errno == ENOTDIR) return false;
  throw_system_error("look up", path);
}

void remove_tree(const Path& path) {
  if (::unlink(path.c_str()) == 0 || errno == ENOENT) return;
  if (errno != EISDIR) throw_system_error("remove", path);
  for (const std::string& name : list_folder(path)) remove_tree(path / name);
  if (::rmdir(path.c_str()) != 0 && errno != ENOENT) throw_system_error("remove", path);
}

void try_remove_tree(const Path& path) noexcept {
  try {
    remove_tree(path);
  } catch (const std::exception&) {
    return;  // `waypost gc` removes what stays behind.
  }
}

Filesystem filesystem_of(const Path& path) {
  struct statfs status{};
  if (::statfs(path.c_str(), &status) != 0) throw_system_error("examine", path);
  Filesystem found{.name = "an unknown filesystem",
                   .free_bytes = status.f_bavail * static_cast<std::uint64_t>(status.f_bsize)};
  const auto* const known = std::ranges::find(
      known_filesystems, static_cast<std::uint32_t>(status.f_type), &KnownFilesystem::magic);
  if (known != known_filesystems.end()) {
    found.name = known->name;
    found.is_local = known->is_local;
    found.is_in_memory = known->name == "tmpfs";
  }
  return found;
}

}  // namespace waypost::store
