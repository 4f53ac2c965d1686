// The lowest layer of reading: all journals, databases and sidecars in one experiment's folder,
// loaded as segments. It copes with writers that seal and with `gc` that merges while it reads, and
// takes no lock. history.hpp works out what the records mean.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "store/base/files.hpp"
#include "store/format/bundle_sidecar.hpp"
#include "store/format/column_codec.hpp"
#include "store/format/journal_reader.hpp"
#include "store/read/rank_sample.hpp"

namespace waypost::store {

class DatabaseReader;

/// Whether `error` says that the process or the system has too many files open. That is no fault of
/// an experiment, and must not be reported as damage.
bool lacks_descriptors(const std::exception& error);

/// Holds the records as they were at the last `refresh`. Journals are read whole, and databases
/// only as far as their indexes, with a bounded number kept open. It is for one thread at a time.
class SegmentSet {
 public:
  struct SegmentFile {
    std::string name;
    Segment segment{};
    /// The disk failed, as opposed to the file being damaged, so the records may be there next
    /// time.
    bool is_unreadable = false;
    /// Where the reading of a journal has got to.
    std::unique_ptr<JournalReader> journal{};
  };

  /// Reads nothing yet.
  explicit SegmentSet(Path folder, Values values = Values::kept);
  ~SegmentSet();

  /// Reads the files that are new, and what is new in each journal. If a file vanishes meanwhile,
  /// it lists the folder again. A file that cannot be read becomes a segment with damage and no
  /// records. All pointers into the set become invalid. Throws `newer_format`, and `io` if the
  /// folder cannot be listed or descriptors are lacking.
  void refresh(const std::optional<RankSample>& sample);

  /// Leaves these events out from the next refresh on, in whichever file they are.
  void forget_events(const RecordRanges& events);

  [[nodiscard]] Values values() const { return values_; }
  [[nodiscard]] const Path& folder() const { return folder_; }
  /// Whether the sample left any attempt out.
  [[nodiscard]] bool is_sample() const { return lacks_files_ || lacks_rows_; }
  /// The names in the folder of checkpoints, sorted. They were listed before the records were read,
  /// so each one's owner has records unless those are lost.
  [[nodiscard]] const std::vector<std::string>& checkpoint_names() const { return checkpoints_; }
  /// The highest attempt number in the folder, whatever the sample.
  [[nodiscard]] std::uint64_t highest_number() const { return highest_number_; }

  /// Sorted by name.
  [[nodiscard]] const std::vector<SegmentFile>& segment_files() const { return segment_files_; }

  /// The sum of all sidecars in the folder.
  [[nodiscard]] const BundleSidecar& sidecar() const { return sidecar_; }

  /// Decodes one column of a frame into `into`. Throws `damaged`. If `gc` has merged the file away
  /// meanwhile, this finds the same numbers in its successor, or throws `not_found`.
  template <typename Number>
  void decode(const SegmentFile& source, const Frame& frame, std::size_t column,
              std::vector<Number>& into) {
    const auto [bytes, count] = find_column(source, frame, column);
    into.resize(count);
    decode_column(bytes, into);
    into.resize(frame.count);
  }
  /// Returns an event's data. It fails as `decode` does.
  std::string data(const SegmentFile& source, const Event& event);
  /// Returns the events of one of the file's blocks. It fails as `decode` does.
  std::vector<Event> unpack(const SegmentFile& source, const EventBlock& block);

  /// Returns the statistics of one name's values in a frame. If they cannot be read, it returns
  /// nothing, and the caller must decode the values instead.
  std::optional<ChunkStats> chunk_stats(const SegmentFile& source, const Frame& frame,
                                        std::size_t name_index);

  /// Closes all file descriptors. Later calls open the files again as they need them.
  void close_files();

 private:
  /// Returns an encoded column and how many numbers it has. It begins with those of `frame`.
  std::pair<std::string_view, std::size_t> find_column(const SegmentFile& source,
                                                       const Frame& frame, std::size_t column);
  /// Returns `read()`. If `source` has vanished, it returns what `find_in` finds in a later reading
  /// of the folder, where that is an optional.
  template <typename Read, typename FindIn>
  auto read_or_follow(const SegmentFile& source, const Read& read, const FindIn& find_in);
  /// Calls `use(file, event)` for each event of the attempt in `records`, packed or not.
  template <typename Use>
  void for_each_event_in(const std::string& attempt, Range records, const Use& use);
  std::string_view blob_or_not_found(const SegmentFile& source, std::int64_t id);
  /// Returns those of the record files that belong to the sample, sorted.
  std::vector<std::string> in_sample(std::vector<std::string_view> names);
  /// Lists them. `may_skip_check` says that `segment_files_` is a whole, earlier reading of them.
  std::vector<std::string> list_sample(bool may_skip_check);
  /// Returns false if a file has vanished, and the folder must be listed again.
  bool try_load(const std::vector<std::string>& names, bool is_last_try);
  void load(SegmentFile& source);
  /// Runs `open`. If descriptors are lacking, it closes the open databases and runs `open` again.
  template <typename Open>
  auto with_descriptor(const Open& open);
  DatabaseReader& reader_for(const std::string& name);

  Path folder_;
  Values values_;
  std::optional<RankSample> sample_;
  std::vector<std::string> checkpoints_;
  std::uint64_t highest_number_ = 0;
  /// Whether the sample left out a file, and whether it left out an attempt of a merged database.
  bool lacks_files_ = false;
  bool lacks_rows_ = false;
  RecordRanges forgotten_;
  std::vector<SegmentFile> segment_files_;
  BundleSidecar sidecar_;
  /// A later reading of the folder, in which blobs of vanished files are looked up.
  std::unique_ptr<SegmentSet> newer_;
  std::map<std::string, std::unique_ptr<DatabaseReader>> open_;
};

}  // namespace waypost::store
