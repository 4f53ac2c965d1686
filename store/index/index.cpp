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
#include "store/base/environment.hpp"
#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/mutex.hpp"
#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"
#include "store/index/summary_codec.hpp"

namespace waypost::store {
namespace {

/// The store's keys, divided into shards of about 256. A change rewrites only one shard's file, and
/// a thread holds one shard in memory at a time. Shards are no smaller because cluster quotas count
/// files.
class ShardedKeys {
 public:
  explicit ShardedKeys(const Store& store) {
    std::size_t count = 0;
    for_each_name(store.root(), [&](std::string_view name) {
      if (!is_key(name)) return;
      buckets_.at(checksum(name) % buckets_.size()).append(name).push_back('/');
      ++count;
    });
    shards_ = std::min(std::bit_ceil(1 + (count / keys_in_a_shard)), buckets_.size());
  }

  [[nodiscard]] std::size_t shards() const { return shards_; }

  /// Returns the keys of one shard, sorted.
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

  /// The keys by their hash. A bucket is one string with a slash after each key, to save memory.
  std::array<std::string, 1024> buckets_;
  std::size_t shards_ = 1;
};

/// Returns the cache's folder for this store, or an empty path if there is no home folder.
Path index_folder(const Store& store) {
  const Path cache = xdg_folder("XDG_CACHE_HOME", ".cache");
  if (cache.empty()) return {};
  return cache / ("index-" + content_hash(store.root().native()).substr(0, 16));
}

/// What the cache holds for one experiment.
struct IndexEntry {
  /// The stamp of the experiment's folder, without its ledgers.
  std::uint64_t change_stamp = 0;
  /// The stamp of the whole folder plus the annotator's, or 0 if there was no annotator.
  std::uint64_t annotation_stamp = 0;
  /// The encoded summary. The entry does not own these bytes.
  std::string_view summary{};
};

/// One file of the cache: a checksum, and then a key and an entry for each experiment. The old file
/// is read whole, and the new one has only the entries that are passed to `keep`, so deleted
/// experiments drop out.
class IndexShard {
 public:
  /// Never throws: a file that cannot be read has no entries. With an empty path, nothing is saved.
  explicit IndexShard(Path file) : file_(std::move(file)) {
    try {
      old_bytes_ = read_file(file_, 1024 * mebibyte);
      ByteReader input(old_bytes_);
      const auto sum = input.read<std::uint64_t>();
      if (sum != checksum(input.rest(), seed_)) return;
      while (!input.rest().empty()) {
        const std::string_view key = input.read_counted<std::uint8_t>();
        old_[key] = {input.read<std::uint64_t>(), input.read<std::uint64_t>(),
                     input.read_counted<std::uint32_t>()};
      }
    } catch (const Error&) {
      old_.clear();
    }
  }

  /// Returns the old file's entry, or null.
  [[nodiscard]] const IndexEntry* find(std::string_view key) const {
    const auto found = old_.find(key);
    return found == old_.end() ? nullptr : &found->second;
  }

  void keep(std::string_view key, const IndexEntry& entry) {
    append(new_bytes_, static_cast<std::uint8_t>(key.size()));
    new_bytes_ += key;
    append(new_bytes_, entry.change_stamp);
    append(new_bytes_, entry.annotation_stamp);
    append(new_bytes_, static_cast<std::uint32_t>(entry.summary.size()));
    new_bytes_ += entry.summary;
  }

  /// Replaces the file if its entries have changed. It is not synced, since the checksum finds a
  /// file that a crash has torn.
  void save() const {
    std::string sum;
    append(sum, checksum(new_bytes_, seed_));
    if (!file_.is_absolute() || old_bytes_.starts_with(sum)) return;
    try {
      // The store may be closed to other users, so its parameters must be private here too.
      make_folders(file_.parent_path().parent_path());
      ::mkdir(file_.parent_path().c_str(), 0700);
      TempFile temporary(file_.parent_path());
      temporary.append(sum);
      temporary.append(new_bytes_);
      temporary.flush();
      std::error_code ignored;
      std::filesystem::rename(temporary.path(), file_, ignored);
    } catch (const Error&) {
      return;  // The next listing takes as long as this one.
    }
  }

 private:
  Path file_;
  /// The checksum's seed, which makes the files of another version look damaged.
  std::uint64_t seed_ = checksum(concat(WAYPOST_VERSION, " ", summary_version));
  std::string old_bytes_;
  std::map<std::string_view, IndexEntry> old_;
  std::string new_bytes_;
};

/// One call of `for_each_summary`. Its threads take the shards one by one.
class IndexScan {
 public:
  IndexScan(const Store& store, const std::function<void(const Summary&)>& use,
            const Annotator* annotator)
      : store_(&store), use_(&use), annotator_(annotator) {}

  std::vector<std::string> run() {
    // At most four threads are used, because a login node is shared.
    const unsigned threads = std::clamp(std::thread::hardware_concurrency(), 1U, 4U);
    std::vector<std::future<void>> workers;
    while (workers.size() + 1 < std::min<std::size_t>(threads, keys_.shards()))
      workers.push_back(std::async(std::launch::async, [this] { work(); }));
    work();
    for (std::future<void>& worker : workers) worker.get();
    remove_shards_of_other_sizes();
    const MutexLock lock(mutex_);
    std::ranges::sort(failures_);
    return failures_;
  }

 private:
  [[nodiscard]] std::string suffix() const { return concat("-of-", keys_.shards()); }

  /// Deletes the files that were written when the store needed another number of shards.
  void remove_shards_of_other_sizes() const {
    std::error_code ignored;
    for (std::filesystem::directory_iterator file(folder_, ignored), end; file != end;
         file.increment(ignored)) {
      const std::string name = file->path().filename();
      if (name.find("-of-") != std::string::npos && !name.ends_with(suffix()))
        remove(file->path(), ignored);
    }
  }

  void work() {
    Summary summary;
    for (std::size_t index = 0; (index = next_shard_++) < keys_.shards();) {
      IndexShard shard(folder_.empty() ? Path() : folder_ / concat(index, suffix()));
      for (const std::string& key : keys_.of(index)) {
        if (!load_summary(key, shard, summary)) continue;
        const MutexLock lock(mutex_);
        (*use_)(summary);
      }
      shard.save();
    }
  }

  /// Summarizes an experiment from its files, and returns whether the result may be cached.
  bool read_summary(const Path& folder, Summary& summary) {
    const auto read = [&] {
      Experiment experiment(folder);
      summary = summarize(experiment, Metadata(experiment.history()), ScanDepth::chunks);
      const bool is_cacheable = annotator_ == nullptr || annotator_->annotate(experiment, summary);
      // A running attempt can die, and a failing disk heal, without a change to any file.
      return is_cacheable && summary.problems.empty() &&
             (summary.health.kind != Health::Kind::disk_full || summary.state != State::dead) &&
             std::ranges::count(summary.attempts, State::running, &AttemptSummary::state) == 0;
    };
    try {
      const std::shared_lock together(reading_);
      return read();
    } catch (const Error& error) {
      // The threads together have too many files open, so this one waits until it can read alone.
      if (!lacks_descriptors(error)) throw;
      const std::scoped_lock alone(reading_);
      return read();
    }
  }

  /// Fills `summary` from the cache or else from the files. Returns false if it cannot be read.
  bool load_summary(const std::string& key, IndexShard& shard, Summary& summary) {
    const Path folder = store_->folder_of(key);
    // Only an annotation may depend on the ledgers, which take most of a stamp's calls. The lowest
    // bit is set so that an entry which was made without an annotator never matches.
    const std::uint64_t annotation_stamp =
        annotator_ == nullptr ? 0 : (change_stamp_of(folder) + annotator_->stamp_of(key)) | 1U;
    try {
      const IndexEntry* const cached = shard.find(key);
      const bool has_annotation = annotator_ != nullptr && cached != nullptr &&
                                  cached->annotation_stamp == annotation_stamp;
      const std::uint64_t change_stamp =
          has_annotation ? cached->change_stamp : change_stamp_of(folder, Ledgers::left_out);
      if (has_annotation ||
          (annotator_ == nullptr && cached != nullptr && cached->change_stamp == change_stamp)) {
        decode_summary(cached->summary, summary);
        summary.folder = folder;
        // The annotation may be stale. It stays in the cache for a caller that can tell.
        if (annotator_ == nullptr) summary.annotation.clear();
        shard.keep(key, *cached);
      } else if (read_summary(folder, summary)) {
        shard.keep(key, {change_stamp, annotation_stamp, encode_summary(summary)});
      }
      return true;
    } catch (const std::exception& error) {
      if (lacks_descriptors(error)) throw;
      const MutexLock lock(mutex_);
      // An experiment that was deleted during the listing is no failure.
      if (std::error_code unknown; exists(folder, unknown) || unknown)
        failures_.push_back(concat(key, ": ", error.what()));
      return false;
    }
  }

  const Store* store_;
  const std::function<void(const Summary&)>* use_;
  const Annotator* annotator_;
  const Path folder_ = index_folder(*store_);
  const ShardedKeys keys_{*store_};
  std::atomic<std::size_t> next_shard_ = 0;
  /// Guards no data. Readers share it, and one that runs out of descriptors retries with it alone.
  std::shared_mutex reading_;
  /// It also keeps two calls of `use_` from overlapping.
  Mutex mutex_;
  std::vector<std::string> failures_ GUARDED_BY(mutex_);
};

}  // namespace

std::vector<std::string> for_each_summary(const Store& store,
                                          const std::function<void(const Summary&)>& use,
                                          const std::optional<Annotator>& annotator) {
  return IndexScan(store, use, annotator ? &*annotator : nullptr).run();
}

}  // namespace waypost::store
