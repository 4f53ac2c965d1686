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
#include "store/format/segment.hpp"

namespace waypost::store {

class DatabaseReader;

/// Whether `error` says that the process or the system has too many files open. That is no fault of
/// an experiment, and must not be reported as damage.
bool lacks_descriptors(const std::exception& error);

/// Holds the records as they were when it was constructed. Journals are read whole, and databases
/// only as far as their indexes, with a bounded number kept open. It is for one thread at a time.
class SegmentSet {
 public:
  struct SegmentFile {
    std::string name;
    Segment segment;
    /// The disk failed, as opposed to the file being damaged, so the records may be there next
    /// time.
    bool is_unreadable = false;
  };

  /// Reads the folder, and lists it again if a file vanishes meanwhile. A file that cannot be read
  /// becomes a segment with damage and no records. Throws `newer_format`, and `io` if the folder
  /// cannot be listed or descriptors are lacking.
  explicit SegmentSet(Path folder);
  ~SegmentSet();

  [[nodiscard]] const std::vector<SegmentFile>& segment_files() const { return segment_files_; }

  /// The sum of all sidecars in the folder.
  [[nodiscard]] const BundleSidecar& sidecar() const { return sidecar_; }

  /// Decodes one column of a frame into `into`. Throws `damaged`. If `gc` has merged the file away
  /// meanwhile, this finds the same bytes in its successor, or throws `not_found`.
  template <typename Number>
  void decode(const SegmentFile& source, const Frame& frame, std::size_t column,
              std::vector<Number>& into) {
    into.resize(frame.count);
    decode_column(column_bytes(source, frame, column), into);
  }
  /// Returns an event's data, which is valid until the next call. It fails as `decode` does.
  std::string_view data(const SegmentFile& source, const Event& event);

  /// Returns the statistics of one name's values in a frame. If they cannot be read, it returns
  /// nothing, and the caller must decode the values instead.
  std::optional<ChunkStats> chunk_stats(const SegmentFile& source, const Frame& frame,
                                        std::size_t name_index);

  /// Closes all file descriptors. Later calls open the files again as they need them.
  void close_files();

 private:
  std::string_view column_bytes(const SegmentFile& source, const Frame& frame, std::size_t column);
  /// Returns blob `id` of `source`, or the same bytes from the file that has replaced it. `locate`
  /// gives the blob's id in another segment, or 0 if it is not there.
  std::string_view blob(const SegmentFile& source, std::int64_t id,
                        const std::function<std::int64_t(const Segment&)>& locate);
  std::string_view blob_or_not_found(const SegmentFile& source, std::int64_t id);
  /// Returns false if a file has vanished, and the folder must be listed again.
  bool try_load(const std::vector<std::string>& names, bool is_last_try);
  /// Runs `open`. If descriptors are lacking, it closes the open databases and runs `open` again.
  template <typename Open>
  auto with_descriptor(const Open& open);
  DatabaseReader& reader_for(const std::string& name);

  Path folder_;
  std::vector<SegmentFile> segment_files_;
  BundleSidecar sidecar_;
  /// A later reading of the folder, in which blobs of vanished files are looked up.
  std::unique_ptr<SegmentSet> newer_;
  std::map<std::string, std::unique_ptr<DatabaseReader>> open_;
};

}  // namespace waypost::store
