#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/history.hpp"

namespace waypost::uploader {

/// Some points of one series of one attempt, by record number.
struct Slice {
  store::SeriesKey series;
  std::string attempt;
  store::RangeSet records;
};

/// For each thing that is not points, by its id: a fingerprint of what was acknowledged.
using Items = std::map<std::string, std::string>;

/// What became of a slice.
enum class Fate : std::uint8_t {
  /// About to be sent, or sent with no answer.
  in_doubt,
  /// Comet acknowledged it, or showed it when read back.
  acknowledged,
  /// Certainly not on Comet, or to be sent again regardless.
  unsent,
};

/// What one Comet server has of one experiment, as far as is known here.
class LedgerState {
 public:
  struct Points {
    store::RangeSet acknowledged;
    store::RangeSet in_doubt;
  };

  /// Null if nothing of that series and attempt was ever sent.
  [[nodiscard]] const Points* points(const store::SeriesKey& series,
                                     const std::string& attempt) const;
  [[nodiscard]] std::vector<Slice> doubts() const;
  /// What was last acknowledged for something that is not points, or empty.
  [[nodiscard]] std::string item(const std::string& id) const;

  /// The state changes by entries, each small enough for a record.
  static std::vector<store::Json> entries_for(Fate fate, const std::vector<Slice>& slices);
  static std::vector<store::Json> entries_for(const Items& items);
  void apply(const store::Json& entry);
  /// Entries that rebuild this state.
  [[nodiscard]] std::vector<store::Json> entries() const;

 private:
  std::map<store::SeriesKey, std::map<std::string, Points>> points_;
  Items items_;
};

}  // namespace waypost::uploader
