#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "store/imports/likeness.hpp"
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
  /// Empty if the log has nothing to import.
  std::string key{};
  /// An experiment's folder, to be merged into the store. Empty if the store has it all.
  Path folder{};
  /// Those that the folder has.
  std::uint64_t points = 0;
  std::size_t metrics = 0;
  Findings findings{};
};

/// Makes an attempt of what the store lacks of each log. Half of a new key is the log's opening, by
/// which it is found again when it has grown, and half its whole content, so that no two runs can
/// meet in one. The event files of one folder are the launches of one experiment.
class Importer {
 public:
  /// It reads the store, which need not exist, and writes only to the scratch folder.
  explicit Importer(const Store& store);

  /// Merge each result before the next call. Throws `invalid` and `io`.
  Converted convert(const Log& log, Chosen chosen, const Labels& labels,
                    const ScratchFolder& scratch);

 private:
  struct Place;

  /// Of the experiments that began with such a log.
  [[nodiscard]] std::vector<std::string> keys_opening_with(const std::string& opening) const;
  /// The same for all the event files in a folder.
  const std::vector<std::string>& keys_beside(const Path& folder);
  Place place_for(const Log& log, const LogDigest& digest, Chosen chosen);

  const Store* store_;
  std::set<std::string> keys_;
  /// These two are by folder of event files.
  std::map<Path, std::string> chosen_keys_;
  std::map<Path, std::vector<std::string>> keys_beside_;
};

}  // namespace waypost::store::imports
