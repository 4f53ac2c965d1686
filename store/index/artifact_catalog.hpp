// All artifacts of a store: their versions, which experiments made and used each, and what the
// aliases mean. Nothing stores this. It is the union of the experiments' records, which come from
// the index, so two stores merge without a conflict and every reader gives the same answers.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "store/format/artifact_record.hpp"
#include "store/index/store.hpp"

namespace waypost::store {

/// A record, with the key of the experiment that has it.
struct ArtifactUse {
  std::string key;
  ArtifactRecord record;
};

struct ArtifactVersion {
  /// The type and the metadata are those of the last making that gave them.
  [[nodiscard]] const ArtifactRecord& last() const { return made.back().record; }
  [[nodiscard]] Json metadata() const;

  /// Oldest first. There is at least one.
  std::vector<ArtifactUse> made;
  std::vector<ArtifactUse> used;
  /// The aliases that mean it now.
  std::set<std::string> aliases;
  /// For each of those, the digests of other versions that it was moved to in a store which had not
  /// seen this move.
  std::map<std::string, std::set<std::string>> conflicts;
};

class ArtifactCatalog {
 public:
  /// Costs as much as a listing of the store. Throws as `for_each_summary` does.
  explicit ArtifactCatalog(const Store& store);

  /// By name and digest.
  using Versions = std::map<std::pair<std::string, std::string>, ArtifactVersion>;
  [[nodiscard]] const Versions& versions() const { return versions_; }
  /// "KEY: REASON" for each experiment that could not be opened, and whose records are missing
  /// here.
  [[nodiscard]] const std::vector<std::string>& failures() const { return failures_; }

  /// Takes `NAME`, which means `NAME:latest`, or `NAME:ALIAS`, `NAME:DIGEST` or `DIGEST`. Eight
  /// digits of a digest are enough. Throws `not_found`, `invalid` if several versions fit, and
  /// `damaged` for an alias that an experiment which cannot be opened may have moved.
  [[nodiscard]] const ArtifactVersion& resolve(std::string_view reference) const;
  /// Returns null if the store has no such version.
  [[nodiscard]] const ArtifactVersion* find(const std::string& name,
                                            const std::string& digest) const;
  /// Returns the records of the versions that this experiment made, or of those that it used.
  [[nodiscard]] std::vector<const ArtifactRecord*> records_of(const std::string& key,
                                                              ArtifactRecord::Action action) const;

  /// Says what other experiments would lose with this one: a version that they used and that no
  /// other has, or the meaning of an alias other than `latest`.
  [[nodiscard]] std::vector<std::string> dependents_of(const std::string& key) const;

  /// Gives a new record its id and its time, and the ids of the records that its aliases replace.
  void prepare(ArtifactRecord& record) const;

 private:
  /// Returns the moves of an alias that no other replaces. The last one holds: it is the latest by
  /// the writers' clocks, and among equals the one with the greatest digest.
  [[nodiscard]] std::vector<const ArtifactRecord*> last_moves(const std::string& name,
                                                              const std::string& alias) const;
  [[nodiscard]] const ArtifactVersion* find_by_digest(std::string_view name,
                                                      std::string_view start) const;

  Path root_;
  /// Oldest first.
  std::vector<ArtifactUse> records_;
  /// Indexes into `records_`, by name and alias.
  std::map<std::pair<std::string, std::string>, std::vector<std::size_t>> moves_;
  Versions versions_;
  std::vector<std::string> failures_;
};

}  // namespace waypost::store
