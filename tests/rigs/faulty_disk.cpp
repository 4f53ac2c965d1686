// Preloaded into a process, this fails its I/O under $DISK_ROOT, and keeps in $DISK_SHADOW what
// would survive a power cut. faulty_disk.py is its other half.
//
//   DISK_FAULT="N ERRNO LASTING SHORT"  fails the Nth call, and all later ones if LASTING is 1.
//                                       With SHORT, a write first stores half of its bytes.
//   $DISK_SHADOW/full, /stall           while one exists, writes find no space, or all calls wait.
//   $DISK_SHADOW/quota                  is like `full`, with the error of an exceeded quota.
//   $DISK_SHADOW/fired, /calls          appears at the first failure; grows by a byte a call.
//   $DISK_SHADOW/<inode>                a file's synced bytes, or a folder's synced names.
//
// As on Linux, a failed sync drops the bytes that it was to save, and a later one does not.

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <vector>

namespace {

namespace fs = std::filesystem;

/// The calls that the disk itself makes go straight through.
thread_local bool is_inside = false;

std::string get_env(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

fs::path path_of(int descriptor) {
  std::error_code closed;
  return fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor), closed);
}

enum class Effect : std::uint8_t { reads, needs_space };

class Disk {
 public:
  static Disk& instance() {
    static auto* const only = new Disk;
    return *only;
  }

  /// Runs `succeed()` or `fail()`, and returns the result with its `errno`.
  template <typename Succeed, typename Fail>
  auto call(const fs::path& path, Effect effect, Succeed succeed, Fail fail) {
    if (is_inside || root_.empty() || !path.native().starts_with(root_)) return succeed(false);
    is_inside = true;
    while (fs::exists(shadow_ / "stall")) usleep(10'000);
    std::unique_lock lock(mutex_);
    const int error = next_error(effect);
    errno = 0;
    const auto result = error == 0 ? succeed(true) : fail();
    const int code = error == 0 ? errno : error;
    lock.unlock();
    is_inside = false;
    errno = code;
    return result;
  }

  [[nodiscard]] bool shortens() const { return shortens_ && calls_ == fault_at_; }

  void note_write(int descriptor, off_t offset, const void* bytes, ssize_t count) {
    if (count <= 0) return;
    unsynced_[pin(path_of(descriptor))].emplace_back(
        offset, std::string(static_cast<const char*>(bytes), static_cast<std::size_t>(count)));
  }

  void drop_unsynced(int descriptor) { unsynced_.erase(pin(path_of(descriptor))); }

  void save(int descriptor) {
    const fs::path path = path_of(descriptor);
    const std::string inode = pin(path);
    if (fs::is_directory(path)) {
      std::ofstream names(shadow_ / "names");
      for (const auto& entry : fs::directory_iterator(path)) {
        names << (entry.is_directory() ? "folder " : "file ") << pin(entry) << ' '
              << entry.path().filename().native() << '\n';
      }
      names.close();
      fs::rename(shadow_ / "names", shadow_ / inode);
      return;
    }
    std::ofstream(shadow_ / inode, std::ios::app).close();
    std::fstream file(shadow_ / inode);
    for (const auto& [offset, bytes] : unsynced_[inode]) file.seekp(offset) << bytes;
    unsynced_.erase(inode);
  }

 private:
  Disk() {
    std::istringstream(get_env("DISK_FAULT")) >> fault_at_ >> error_ >> lasts_ >> shortens_;
  }

  int next_error(Effect effect) {
    std::ofstream(shadow_ / "calls", std::ios::app) << '.';
    if (++calls_ == fault_at_) std::ofstream(shadow_ / "fired").close();
    if (calls_ == fault_at_ || (lasts_ && calls_ > fault_at_)) return error_;
    if (effect != Effect::needs_space) return 0;
    if (fs::exists(shadow_ / "quota")) return EDQUOT;
    return fs::exists(shadow_ / "full") ? ENOSPC : 0;
  }

  /// Returns the inode's number, and keeps the inode open so that no other file gets it.
  std::string pin(const fs::path& path) {
    struct stat status{};
    stat(path.c_str(), &status);
    if (!pins_.contains(status.st_ino))
      pins_[status.st_ino] = open(path.c_str(), O_PATH | O_CLOEXEC);
    return std::to_string(status.st_ino);
  }

  const std::string root_ = get_env("DISK_ROOT");
  const fs::path shadow_ = get_env("DISK_SHADOW");
  long fault_at_ = 0;
  int error_ = 0;
  bool lasts_ = false;
  bool shortens_ = false;

  std::mutex mutex_;
  long calls_ = 0;
  std::map<ino_t, int> pins_;
  std::map<std::string, std::vector<std::pair<off_t, std::string>>> unsynced_;
};

template <typename Result, typename... Arguments>
Result real(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

template <typename Result, typename... Arguments>
Result forward(const char* name, const fs::path& path, Effect effect, Result failure,
               Arguments... arguments) {
  return Disk::instance().call(
      path, effect, [&](bool /*is_ours*/) { return real<Result>(name, arguments...); },
      [&] { return failure; });
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,
// modernize-avoid-variadic-functions): the C library declares these.
#pragma GCC visibility push(default)
extern "C" {

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const bool creates = (flags & O_CREAT) != 0;
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return forward("open", path, creates ? Effect::needs_space : Effect::reads, -1, path, flags,
                 mode);
}

ssize_t read(int descriptor, void* into, size_t count) {
  return forward("read", path_of(descriptor), Effect::reads, ssize_t{-1}, descriptor, into, count);
}

ssize_t pwrite(int descriptor, const void* bytes, size_t count, off_t offset) {
  Disk& disk = Disk::instance();
  const auto store = [&](bool is_ours) {
    const auto written = real<ssize_t>("pwrite", descriptor, bytes, count, offset);
    if (is_ours) disk.note_write(descriptor, offset, bytes, written);
    return written;
  };
  return disk.call(path_of(descriptor), Effect::needs_space, store, [&] {
    count /= 2;
    return disk.shortens() && count > 0 ? store(true) : -1;
  });
}

int fsync(int descriptor) {
  Disk& disk = Disk::instance();
  const auto save = [&](bool is_ours) {
    if (is_ours) disk.save(descriptor);
    return 0;
  };
  return disk.call(path_of(descriptor), Effect::reads, save, [&] {
    disk.drop_unsynced(descriptor);
    return -1;
  });
}

int rename(const char* from, const char* to) noexcept {
  return forward("rename", to, Effect::needs_space, -1, from, to);
}

int mkdir(const char* path, mode_t mode) noexcept {
  return forward("mkdir", path, Effect::needs_space, -1, path, mode);
}

int unlink(const char* path) noexcept { return forward("unlink", path, Effect::reads, -1, path); }

int rmdir(const char* path) noexcept { return forward("rmdir", path, Effect::reads, -1, path); }

int access(const char* path, int mode) noexcept {
  return forward("access", path, Effect::reads, -1, path, mode);
}

DIR* opendir(const char* path) {
  return forward<DIR*>("opendir", path, Effect::reads, nullptr, path);
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name,
// modernize-avoid-variadic-functions)
