#include "uploader/plan/metadata_items.hpp"

#include "store/base/text.hpp"
#include "uploader/ledger/precedence.hpp"
#include "uploader/plan/outgoing_files.hpp"

namespace waypost::uploader {

std::vector<MetadataItem> due_metadata(const store::Experiment& experiment,
                                       const LedgerState& ledger, const ServerTraits& server) {
  const bool may_replace = !is_outdated(experiment, ledger);
  const bool is_starting = is_still_starting(experiment);
  std::vector<MetadataItem> items = server.metadata_items(experiment);
  std::erase_if(items, [&](const MetadataItem& item) {
    if (is_starting && item.kind == MetadataItem::Kind::topic && item.name == "host") return true;
    const std::string sent = ledger.value(item.id());
    // Tags add up on the server, so an outdated copy's do no harm.
    const bool must_stay = !sent.empty() && !may_replace && item.kind != MetadataItem::Kind::tags;
    return sent == item.fingerprint() || must_stay;
  });
  return items;
}

std::optional<MetadataItem> due_overlap_note(const Overlap& overlap, const LedgerState& ledger) {
  MetadataItem note{.name = overlap_name, .value = "none"};
  if (overlap.points > 0) {
    note.value =
        concat(store::pluralize(overlap.points, "point"), " at steps from ", overlap.step_min,
               " to ", overlap.step_max, " came from a launch that was rewound or replaced");
  }
  const std::string sent = ledger.value(note.id());
  if (sent == note.fingerprint() || (sent.empty() && overlap.points == 0)) return std::nullopt;
  return note;
}

}  // namespace waypost::uploader
