// A metadata item is something that a later write replaces on the server: a parameter, an "other",
// the tags, the HTML, or a topic such as the host. Messages call these "details". Sending one twice
// does no harm, so the ledger only keeps a fingerprint of the value that was last acknowledged.
#pragma once

#include <string>

#include "store/outbound/outbound_filter.hpp"
#include "store/read/metadata.hpp"

namespace waypost::uploader {

struct MetadataItem {
  enum class Kind : std::uint8_t { parameter, other, tags, html, topic };

  /// The ledger's key for the item, and the value that the ledger keeps under it. Both are stored,
  /// so changing either would send every item again.
  [[nodiscard]] std::string id() const;
  [[nodiscard]] std::string fingerprint() const;
  /// Returns the item with its secrets masked, as it is sent. The ledger goes by the original, so
  /// that a later upload which knows fewer secrets does not send it again.
  [[nodiscard]] MetadataItem redacted(const store::OutboundFilter& filter) const;
  /// Names the item for a message, such as `the parameter 'lr'`.
  [[nodiscard]] std::string description() const;

  Kind kind = Kind::other;
  /// The name as the server shows it. The tags and the HTML have none.
  std::string name{};
  Json value{};
  std::int64_t time_ms = 0;
  /// Only a parameter has these: its name without its context, and its stored `step`, `context` and
  /// `source`.
  std::string bare_name{};
  Json extras{};
};

/// The topic whose value lists the tags that a server must delete.
inline constexpr const char* removed_tags_topic = "removed_tags";

/// Adds the items for the tags, and for what edits have set. `note` says which item holds
/// the note. No run is archived or moved on a server: MLflow's only archive is its trash, and it
/// cannot move a run. So the others `waypost_archived` and `waypost_project` say what was done
/// here.
void add_labels(std::vector<MetadataItem>& items, const store::Metadata& metadata,
                MetadataItem note);

}  // namespace waypost::uploader
