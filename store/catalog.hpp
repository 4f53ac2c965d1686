#pragma once

#include <memory>
#include <string>
#include <vector>

#include "store/files.hpp"
#include "store/segment.hpp"

namespace waypost::store {

class DatabaseReader;

/// The journals and databases of one experiment, as they were at one moment.
class Catalog {
 public:
  struct Source {
    std::string name;
    Segment segment;
    /// The disk failed, so the records may well be there next time.
    bool is_unreadable = false;
  };

  /// Lists again if a file vanishes meanwhile. A file that is unreadable is a source with damage
  /// and no records. Throws `newer_format`.
  explicit Catalog(Path folder);
  Catalog(Catalog&&) noexcept;
  Catalog& operator=(Catalog&&) noexcept;
  ~Catalog();

  [[nodiscard]] const std::vector<Source>& sources() const { return sources_; }

  /// Lasts until the next call. Throws `damaged`, or `not_found` if the file has since been merged
  /// away, in which case a new catalog has its records.
  std::string_view blob(const Source& source, std::int64_t id);

 private:
  bool try_load(const std::vector<std::string>& names, bool is_last_try);
  DatabaseReader& reader_for(const std::string& name);

  Path folder_;
  std::vector<Source> sources_;
  std::map<std::string, std::unique_ptr<DatabaseReader>> open_;
};

}  // namespace waypost::store
