#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/imports/log.hpp"
#include "store/scratch.hpp"
#include "store/store.hpp"

namespace waypost::store::imports {

/// What a new experiment is called. An experiment that the store has keeps what it has.
struct Labels {
  std::string name{};
  std::string project{};
  std::vector<std::string> tags{};
};

struct Converted {
  /// An experiment's folder, to be merged into the store. Empty if the log has nothing to import.
  Path folder{};
  std::uint64_t points = 0;
  std::size_t metrics = 0;
  Findings findings{};
};

/// Makes an attempt of each log. Its key and id follow from its content, so importing it again adds
/// only what it has gained. The event files of one folder are the launches of one experiment.
class Importer {
 public:
  /// It reads the store, which need not exist, and writes only to the scratch folder.
  explicit Importer(const Store& store) : store_(&store) {}

  /// Merge each result before the next call. Throws `invalid` and `io`.
  Converted convert(const Log& log, const Labels& labels, const ScratchFolder& scratch);

 private:
  struct Place {
    std::string key;
    std::string attempt;
    std::int64_t start_ms = 0;
    /// What the experiment is called already.
    std::optional<std::string> name{};
  };

  Place place_for(const Log& log, const std::string& opening, std::int64_t start_ms);
  /// The keys that the event files in this folder would have by themselves, if the store has them.
  const std::vector<std::string>& keys_beside(const Path& folder);

  const Store* store_;
  /// By folder of event files.
  std::map<Path, std::string> chosen_keys_;
  std::map<Path, std::vector<std::string>> keys_beside_;
};

}  // namespace waypost::store::imports
