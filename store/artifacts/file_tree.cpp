#include "store/artifacts/file_tree.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <iostream>

#include "store/base/file_extents.hpp"
#include "store/base/interruption.hpp"
#include "store/base/text.hpp"
#include "store/base/threads.hpp"
#include "store/secrets/credential_files.hpp"

namespace waypost::store {
namespace {

/// One line on a terminal, which is erased at the end.
class ProgressLine {
 public:
  ProgressLine(std::string_view doing, std::uint64_t total) : doing_(doing), total_(total) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (is_shown_) std::cerr << "\r\x1b[K" << std::flush;
  }

  void show(std::uint64_t done) {
    if (::isatty(STDERR_FILENO) == 0) return;
    is_shown_ = true;
    std::cerr << concat("\r", doing_, ": ", format_bytes(done), " of ", format_bytes(total_),
                        "\x1b[K")
              << std::flush;
  }

 private:
  std::string_view doing_;
  std::uint64_t total_;
  bool is_shown_ = false;
};

/// What the other threads throw once one has failed.
struct StoppedByPeer : std::exception {};

}  // namespace

FileTree::FileTree(const Path& source, const std::vector<std::string>& excluded) {
  std::error_code unknown;
  Path whole = std::filesystem::absolute(source, unknown).lexically_normal();
  if (!whole.has_filename()) whole = whole.parent_path();
  struct stat status{};
  if (::stat(source.c_str(), &status) != 0) throw_system_error("read", source);
  is_single_file = !S_ISDIR(status.st_mode);
  root = is_single_file ? whole.parent_path() : whole;
  Hasher stamps;
  add(is_single_file ? whole.filename() : Path(), 0, excluded, stamps);
  if (entries.empty()) throw Error(ErrorKind::invalid, concat(source, " has no files"));
  std::ranges::sort(entries, {},
                    [](const Entry& one) { return std::string_view(one.relative_path.native()); });
  stamp = stamps.digest().hash;
}

void FileTree::add(const Path& relative, int depth, const std::vector<std::string>& excluded,
                   Hasher& stamps) {
  // A link to a folder above itself would go on for ever.
  constexpr int depth_max = 32;
  throw_if_interrupted();
  const Path path = root / relative;
  const auto refuse = [&](std::string_view why) {
    throw Error(ErrorKind::invalid, concat(escape_controls(path.native()), " ", why));
  };
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) {
    if (errno != ENOENT) throw_system_error("read", path);
    refuse("is a broken link, or has just been removed");
  }
  if (S_ISDIR(status.st_mode)) {
    if (depth == depth_max) refuse("is over 32 folders deep; is it in a loop of links?");
    for (const std::string& name : list_folder(path)) {
      const bool is_excluded = name == ".git" || name == ".waypost" || name == manifest_name ||
                               (depth == 0 && std::ranges::count(excluded, name) > 0);
      if (!is_excluded) add(relative / name, depth + 1, excluded, stamps);
    }
    return;
  }
  if (!S_ISREG(status.st_mode)) refuse("is a pipe, a socket or a device; log only plain files");
  // Data may have names such as `answers.key` too, so only what is hidden is left out.
  const bool is_hidden = ("/" + relative.native()).find("/.") != std::string::npos;
  if (is_hidden && !is_single_file && is_credential_file(relative)) {
    credential_files.push_back(relative);
    return;
  }
  if (entries.size() == artifact_files_max)
    refuse("is past the limit of a million files; pack them");
  check_name("artifact's file name", relative.native());
  entries.push_back({relative, static_cast<std::uint64_t>(status.st_size)});
  bytes += entries.back().bytes;
  stamps.add(concat(relative, " ", status.st_size, " ", status.st_ino, " ", status.st_ctim.tv_sec,
                    " ", status.st_ctim.tv_nsec, "\n"));
}

void for_each_in_parallel(std::size_t count, std::uint64_t total_bytes, std::string_view doing,
                          const std::function<void(std::size_t, const CountBytes&)>& work) {
  // The threads mostly wait for the filesystem, so their number does not depend on the cores.
  constexpr std::size_t threads_max = 8;
  std::atomic<std::size_t> next = 0;
  std::atomic<std::uint64_t> done = 0;
  std::atomic<bool> has_failed = false;
  const CountBytes count_bytes = [&](std::uint64_t more) {
    done += more;
    throw_if_interrupted();
    if (has_failed) throw StoppedByPeer();
  };
  const auto take_turns = [&] {
    try {
      for (std::size_t index = 0; !has_failed && (index = next++) < count;)
        work(index, count_bytes);
    } catch (...) {
      if (!has_failed.exchange(true)) throw;
    }
  };
  std::vector<std::future<void>> results;
  std::vector<std::thread> threads;
  try {
    while (threads.size() < std::min(count, threads_max)) {
      const auto task = std::make_shared<std::packaged_task<void()>>(take_turns);
      threads.push_back(start_thread_without_signals([task] { (*task)(); }));
      results.push_back(task->get_future());
    }
  } catch (const std::system_error&) {
    if (threads.empty()) throw;  // Otherwise, fewer threads do the work.
  }
  ProgressLine line(doing, total_bytes);
  for (const std::future<void>& result : results) {
    while (result.wait_for(std::chrono::seconds(1)) != std::future_status::ready) line.show(done);
  }
  for (std::thread& thread : threads) thread.join();
  for (std::future<void>& result : results) result.get();
}

std::vector<ManifestEntry> hash_tree(const FileTree& tree) {
  std::vector<ManifestEntry> hashed(tree.entries.size());
  const auto hash_one = [&](std::size_t index, const CountBytes& count_bytes) {
    const Path& relative = tree.entries[index].relative_path;
    Hasher hasher;
    for_each_block(tree.root / relative, [&](std::string_view block) {
      hasher.add(block);
      count_bytes(block.size());
    });
    hashed[index] = {relative, hasher.digest()};
  };
  for_each_in_parallel(hashed.size(), tree.bytes, "hashing", hash_one);
  return hashed;
}

void copy_entries(const std::vector<ManifestEntry>& entries, const Path& from, const Path& to) {
  std::uint64_t total = 0;
  for (const auto& [relative, digest] : entries) {
    total += digest.bytes;
    std::filesystem::create_directories(safe_join(to, relative).parent_path());
  }
  const auto copy_one = [&](std::size_t index, const CountBytes& count_bytes) {
    const auto& [relative, digest] = entries[index];
    const File copy = File::create(to / relative);
    copy.restrict_to(from / relative);
    std::uint64_t written = 0;
    FileExtents(from / relative, digest.bytes).verify(digest, [&](std::string_view block) {
      copy.write_at(written, block);
      written += block.size();
      count_bytes(block.size());
    });
  };
  for_each_in_parallel(entries.size(), total, "copying", copy_one);
}

}  // namespace waypost::store
