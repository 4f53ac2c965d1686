#include "uploader/destination/metadata_item.hpp"

#include <algorithm>
#include <array>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

// The two tables of words are equal, but only the second may be reworded: ledgers store the first.

std::string MetadataItem::id() const {
  constexpr std::array stored{"parameter", "value", "tags", "HTML", "detail"};
  return concat(ledger_key::metadata_prefix, stored.at(static_cast<std::size_t>(kind)), " ", name);
}

std::string MetadataItem::description() const {
  constexpr std::array shown{"the parameter", "the value", "the tags", "the HTML", "the detail"};
  return shown.at(static_cast<std::size_t>(kind)) +
         (name.empty() ? "" : " " + store::in_quotes(name));
}

std::string MetadataItem::fingerprint() const { return store::content_hash(store::dump(value)); }

MetadataItem MetadataItem::redacted(const store::OutboundFilter& filter) const {
  MetadataItem copy = *this;
  copy.name = filter.redact_name(name);
  copy.bare_name = filter.redact_name(bare_name);
  copy.extras = filter.redacted_json(extras);
  if (kind != Kind::parameter && kind != Kind::other) {
    copy.value = filter.redacted_json(value);
    return copy;
  }
  // A value may be a secret by its name. A server may join a nested name with bars, where the
  // filter expects dots.
  std::string dotted = name;
  std::ranges::replace(dotted, '|', '.');
  copy.value = filter.redacted_json({{"name", dotted}, {"value", value}}).at("value");
  return copy;
}

void add_labels(std::vector<MetadataItem>& items, const store::Metadata& metadata,
                MetadataItem note) {
  using Kind = MetadataItem::Kind;
  // Once a tag has been removed, even an empty list is an item, so that the ledger sees each
  // change.
  if (!metadata.tags.empty() || metadata.removed_tags)
    items.push_back({Kind::tags, "", metadata.tags});
  if (metadata.removed_tags)
    items.push_back({Kind::topic, removed_tags_topic, *metadata.removed_tags});
  const auto set = [&](MetadataItem item, const auto& value) {
    if (!value) return;
    item.value = *value;
    std::erase_if(items, [&](const MetadataItem& other) { return other.id() == item.id(); });
    items.push_back(std::move(item));
  };
  set(std::move(note), metadata.note);
  set({.name = "waypost_archived"}, metadata.is_archived);
  set({.name = "waypost_project"}, metadata.edited_project);
}

}  // namespace waypost::uploader
