#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "store/base/files.hpp"
#include "store/format/bundle_sidecar.hpp"
#include "store/format/segment.hpp"

namespace waypost::store {

class DatabaseReader;

/// Whether the process or the system has too many files open, which is no fault of an experiment.
bool lacks_descriptors(const std::exception& error);

/// The journals and databases of one experiment, as they were at one moment.
class SegmentSet {
 public:
  struct SegmentFile {
    std::string name;
    Segment segment;
    /// The disk failed, so the records may well be there next time.
    bool is_unreadable = false;
  };

  /// Lists again if a file vanishes meanwhile. A file that is unreadable is a source with damage
  /// and no records. Throws `newer_format`, and `io` if no file at all can be opened.
  explicit SegmentSet(Path folder);
  SegmentSet(SegmentSet&&) noexcept;
  SegmentSet& operator=(SegmentSet&&) noexcept;
  ~SegmentSet();

  [[nodiscard]] const std::vector<SegmentFile>& sources() const { return sources_; }

  [[nodiscard]] const BundleSidecar& note() const { return note_; }

  // These last until the next call, and throw `damaged`. If `gc` has merged the file away
  // meanwhile, they find the same bytes in its successor.
  std::string_view column(const SegmentFile& source, const Frame& frame, std::size_t column);
  std::string_view data(const SegmentFile& source, const Event& event);

  /// Empty if they cannot be read, and the values must be decoded instead.
  std::optional<ChunkStats> extremes(const SegmentFile& source, const Frame& frame,
                                     std::size_t name_index);

  /// Gives back its file descriptors. It opens the files again when it needs them.
  void close_files();

 private:
  /// `locate` gives the blob's id in another segment, or 0.
  std::string_view blob(const SegmentFile& source, std::int64_t id,
                        const std::function<std::int64_t(const Segment&)>& locate);
  std::string_view blob_or_not_found(const SegmentFile& source, std::int64_t id);
  bool try_load(const std::vector<std::string>& names, bool is_last_try);
  /// Runs `open`, and once more with its other files closed if descriptors are lacking.
  template <typename Open>
  auto with_descriptor(const Open& open);
  DatabaseReader& reader_for(const std::string& name);

  Path folder_;
  std::vector<SegmentFile> sources_;
  BundleSidecar note_;
  std::unique_ptr<SegmentSet> newer_;
  std::map<std::string, std::unique_ptr<DatabaseReader>> open_;
};

}  // namespace waypost::store
