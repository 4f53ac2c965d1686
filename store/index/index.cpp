#include "store/index/index.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <future>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "store/base/bytes.hpp"
#include "store/base/change_stamp.hpp"
#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/format/file_names.hpp"
#include "store/index/summary_codec.hpp"
#include "uploader/ledger/ledger.hpp"

namespace waypost::query {
namespace {

using store::concat;
using store::Path;

/// The store's keys, in shards that do not grow with it: a change rewrites one shard of the cache,
/// and a thread holds one at a time. They are no smaller, because cluster quotas count files.
class ShardedKeys {
 public:
  explicit ShardedKeys(const store::Store& store) {
    std::size_t count = 0;
    store::for_each_name(store.root(), [&](std::string_view name) {
      if (!store::is_key(name)) return;
      buckets_.at(store::checksum(name) % buckets_.size()).append(name).push_back('/');
      ++count;
    });
    shards_ = std::min(std::bit_ceil(1 + (count / keys_in_a_shard)), buckets_.size());
  }

  [[nodiscard]] std::size_t shards() const { return shards_; }

  /// Sorted.
  [[nodiscard]] std::vector<std::string> of(std::size_t shard) const {
    std::vector<std::string> keys;
    for (std::size_t bucket = shard; bucket < buckets_.size(); bucket += shards_) {
      for (std::string_view rest = buckets_.at(bucket); !rest.empty();)
        rest.remove_prefix(keys.emplace_back(rest.substr(0, rest.find('/'))).size() + 1);
    }
    std::ranges::sort(keys);
    return keys;
  }

 private:
  static constexpr std::size_t keys_in_a_shard = 256;

  /// Each has its keys in one string, with a slash after each.
  std::array<std::string, 1024> buckets_;
  std::size_t shards_ = 1;
};

/// Empty if there is no home.
Path index_folder(const store::Store& store) {
  const Path cache = store::xdg_folder("XDG_CACHE_HOME", ".cache");
  if (cache.empty()) return {};
  return cache / ("index-" + store::content_hash(store.root().native()).substr(0, 16));
}

/// One file of the cache: a checksum, and then a fingerprint and a summary for each key.
class Shard {
 public:
  /// `seed` stands for all else that the summaries depend on.
  Shard(Path file, std::uint64_t seed) : file_(std::move(file)), seed_(seed) {
    try {
      old_bytes_ = store::read_file(file_, 1024 * store::mebibyte);
      store::ByteReader cursor(old_bytes_);
      const auto sum = cursor.read<std::uint64_t>();
      if (sum != store::checksum(cursor.rest(), seed_)) return;
      while (!cursor.rest().empty()) {
        const std::string_view key = cursor.read_counted<std::uint8_t>();
        old_[key] = {cursor.read<std::uint64_t>(), cursor.read_counted<std::uint32_t>()};
      }
    } catch (const Error&) {
      old_.clear();
    }
  }

  /// Empty if it is absent or stale.
  [[nodiscard]] std::string_view find(std::string_view key, std::uint64_t fingerprint) const {
    const auto found = old_.find(key);
    return found != old_.end() && found->second.first == fingerprint ? found->second.second : "";
  }

  void keep(std::string_view key, std::uint64_t fingerprint, std::string_view summary) {
    store::append(new_bytes_, static_cast<std::uint8_t>(key.size()));
    new_bytes_ += key;
    store::append(new_bytes_, fingerprint);
    store::append(new_bytes_, static_cast<std::uint32_t>(summary.size()));
    new_bytes_ += summary;
  }

  void save() const {
    std::string sum;
    store::append(sum, store::checksum(new_bytes_, seed_));
    if (!file_.is_absolute() || old_bytes_.starts_with(sum)) return;
    try {
      // The store may be closed to others, and so must its parameters be here.
      store::make_folders(file_.parent_path().parent_path());
      ::mkdir(file_.parent_path().c_str(), 0700);
      store::TempFile scratch(file_.parent_path());
      scratch.append(sum);
      scratch.append(new_bytes_);
      scratch.flush();
      std::error_code ignored;
      std::filesystem::rename(scratch.path(), file_, ignored);
    } catch (const Error&) {
      return;  // The next listing takes as long as this one.
    }
  }

 private:
  Path file_;
  std::uint64_t seed_;
  std::string old_bytes_;
  std::map<std::string_view, std::pair<std::uint64_t, std::string_view>> old_;
  std::string new_bytes_;
};

class Listing {
 public:
  Listing(const store::Store& store, const std::function<void(const Summary&)>& use)
      : store_(&store), use_(&use), folder_(index_folder(store)), keys_(store) {}

  std::vector<std::string> run() {
    // Few, because a login node is shared.
    const unsigned threads = std::clamp(std::thread::hardware_concurrency(), 1U, 4U);
    std::vector<std::future<void>> helpers;
    while (helpers.size() + 1 < std::min<std::size_t>(threads, keys_.shards()))
      helpers.push_back(std::async(std::launch::async, [this] { work(); }));
    work();
    for (std::future<void>& helper : helpers) helper.get();
    remove_shards_of_other_sizes();
    std::ranges::sort(failures_);
    return failures_;
  }

 private:
  [[nodiscard]] std::string ending() const { return concat("-of-", keys_.shards()); }

  void remove_shards_of_other_sizes() const {
    std::error_code ignored;
    for (std::filesystem::directory_iterator file(folder_, ignored), end; file != end;
         file.increment(ignored)) {
      const std::string name = file->path().filename();
      if (name.find("-of-") != std::string::npos && !name.ends_with(ending()))
        remove(file->path(), ignored);
    }
  }

  void work() {
    const std::uint64_t seed =
        store::checksum(concat(WAYPOST_VERSION, summary_version, server_.id));
    Summary summary;
    for (std::size_t index = 0; (index = next_shard_++) < keys_.shards();) {
      Shard shard(folder_.empty() ? Path() : folder_ / concat(index, ending()), seed);
      for (const std::string& key : keys_.of(index)) {
        if (!load(key, shard, summary)) continue;
        const std::scoped_lock lock(mutex_);
        (*use_)(summary);
      }
      shard.save();
    }
  }

  /// If the threads together have too many files open, each waits until it can read alone.
  Summary summarize_folder(const Path& folder) {
    const auto read = [&] {
      store::Experiment experiment(folder);
      return summarize(experiment, ScanDepth::chunks, server_);
    };
    try {
      const std::shared_lock together(reading_);
      return read();
    } catch (const Error& error) {
      if (!store::lacks_descriptors(error)) throw;
      const std::scoped_lock alone(reading_);
      return read();
    }
  }

  bool load(const std::string& key, Shard& shard, Summary& summary) {
    const Path folder = store_->folder_of(key);
    std::uint64_t fingerprint = change_stamp_of(folder);
    for (const Path& ledger : ledgers_.of(key)) fingerprint += change_stamp_of(ledger);
    try {
      if (const std::string_view kept = shard.find(key, fingerprint); !kept.empty()) {
        decode_summary(kept, summary);
        shard.keep(key, fingerprint, kept);
        return true;
      }
      summary = summarize_folder(folder);
    } catch (const std::exception& error) {
      if (store::lacks_descriptors(error)) throw;
      const std::scoped_lock lock(mutex_);
      if (std::error_code unknown; exists(folder, unknown) || unknown)
        failures_.push_back(concat(key, ": ", error.what()));
      return false;
    }
    // A running attempt can die, and a failing disk heal, without a change to any file.
    const bool is_settled =
        std::ranges::count(summary.attempts, State::running, &AttemptSummary::state) == 0 &&
        summary.problems.empty() && summary.delivery.stage != UploadStatus::Stage::unknown;
    if (is_settled) shard.keep(key, fingerprint, encode_summary(summary));
    return true;
  }

  const store::Store* store_;
  const std::function<void(const Summary&)>* use_;
  const Path folder_;
  const ShardedKeys keys_;
  const Server server_ = Server::configured();
  const uploader::FallbackLedgers ledgers_;
  std::atomic<std::size_t> next_shard_ = 0;
  std::shared_mutex reading_;
  std::mutex mutex_;
  std::vector<std::string> failures_;
};

}  // namespace

std::vector<std::string> for_each_summary(const store::Store& store,
                                          const std::function<void(const Summary&)>& use) {
  return Listing(store, use).run();
}

std::string resolve(const store::Store& store, const std::string& reference) {
  return store.resolve(reference, [&] {
    store::NamedKeys keys;
    for_each_summary(store,
                     [&](const Summary& summary) { keys.emplace(summary.name, summary.key); });
    return keys;
  });
}

}  // namespace waypost::query
