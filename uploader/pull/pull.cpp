#include "uploader/pull/pull.hpp"

#include <set>

#include "store/base/text.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/comet/metadata_encoding.hpp"
#include "uploader/plan/metadata_items.hpp"
#include "uploader/plan/run_state.hpp"
#include "uploader/pull/pull_stages.hpp"

namespace waypost::uploader {
namespace {

/// Comet gives every value back as text.
Json value_in(const Json& entry) {
  const Json& value = field_of(entry, "valueCurrent");
  return value.is_string() ? json_or(value.get<std::string>(), value) : value;
}

class MetadataPuller {
 public:
  explicit MetadataPuller(const PullContext& pull) : pull_(&pull) {
    if (pull.staging.existing() == nullptr) return;
    for (const MetadataItem& item : comet_metadata_items(*pull.staging.existing()))
      ours_.emplace(item.id(), item);
  }

  void add_others(const Listing& others) const {
    for (const auto& [name, entry] : others) {
      const bool is_bookkeeping = name == stamp_name || name == overlap_name ||
                                  name == state_name ||
                                  name == pull_->requests.server().offline_flag;
      if (is_bookkeeping || !is_news({.name = name}, entry)) continue;
      if (name == "Name") {
        add(store::EventKind::name, {{"name", text_field(entry, "valueCurrent")}});
      } else {
        add(store::EventKind::other, {{"name", name}, {"value", value_in(entry)}});
      }
    }
  }

  void add_parameters(const Listing& parameters) const {
    for (const auto& [name, entry] : parameters) {
      if (!is_news({.kind = MetadataItem::Kind::parameter, .name = name}, entry)) continue;
      add(store::EventKind::params,
          {{"values", Json::array({parameter_from_comet(name, value_in(entry), Json::object())})}});
    }
  }

  void add_tags(const Json& theirs) const {
    const auto ours = ours_.find(MetadataItem{.kind = MetadataItem::Kind::tags}.id());
    const Json known = ours == ours_.end() ? Json::array() : ours->second.value;
    std::set<std::string> tags;
    bool has_news = false;
    for (const Json& tag : theirs) {
      if (!tag.is_string()) continue;
      tags.insert(tag.get<std::string>());
      has_news = has_news || std::count(known.begin(), known.end(), tag) == 0;
    }
    if (has_news) add(store::EventKind::tags, {{"tags", tags}});
  }

 private:
  /// Comet's value counts, unless the store has the same, or one of its own that is unsent.
  [[nodiscard]] bool is_news(const MetadataItem& theirs, const Json& entry) const {
    const auto found = ours_.find(theirs.id());
    if (found == ours_.end()) return store::is_name(theirs.name);
    const MetadataItem& ours = found->second;
    const Json value =
        ours.kind == MetadataItem::Kind::parameter ? ours.value : comet_value(ours.value, false);
    return value != value_in(entry) && value != field_of(entry, "valueCurrent") &&
           pull_->staging.ledger().value(ours.id()) == ours.fingerprint();
  }

  void add(store::EventKind kind, const Json& body) const {
    pull_->staging.writer(0).add_event(pull_->staging.start_ms(), kind, body);
    ++pull_->result.counts.details;
  }

  const PullContext* pull_;
  /// The metadata that the store has already, by id.
  std::map<std::string, MetadataItem> ours_;
};

Task<Json> require_reply(Client& client, const CometRequests& requests, std::string what) {
  const HttpRequest request = what == "asset/list" ? requests.read_assets() : requests.read(what);
  RequestResult result = co_await client.send_idempotent(request);
  if (result.is_accepted() && result.body.is_object()) co_return std::move(result.body);
  if (what == "metadata") {
    throw Error(ErrorKind::not_found,
                concat(requests.server().origin,
                       " has no experiment with that key that this "
                       "API key may read (",
                       result.reason, "); check the experiment's key and the API key"));
  }
  throw Error(ErrorKind::io,
              concat("Comet would not give the experiment's ", what, " (", result.reason, ")"));
}

Task<Listing> require_listing(Client& client, const CometRequests& requests, std::string what) {
  Json reply = co_await require_reply(client, requests, what);
  const bool is_of_files = what == "asset/list";
  std::optional<Listing> listing = listing_of(std::move(reply), is_of_files ? "assets" : "values",
                                              is_of_files ? "assetId" : "name");
  if (!listing)
    throw Error(ErrorKind::io,
                concat("Comet's reply about the experiment's ", what, " has no list"));
  co_return std::move(*listing);
}

}  // namespace

Task<PullResult> pull(Client& client, const CometServer& server, std::string key,
                      const store::Store& store) {
  const CometRequests requests(server, key);
  Json about = co_await require_reply(client, requests, "metadata");
  const Listing others = co_await require_listing(client, requests, "log-other");
  const Listing parameters = co_await require_listing(client, requests, "parameters");
  const Json tags = co_await require_reply(client, requests, "tags");
  const Listing summary = co_await require_listing(client, requests, "metrics/summary");
  const Listing assets = co_await require_listing(client, requests, "asset/list");
  if (about.is_object()) about[state_name] = current_text(others, state_name);

  store.create();
  PullStaging staging(store, key, server.id, about, parse_stamp(current_text(others, stamp_name)));
  PullResult result;
  const PullContext stages{client, requests, staging, result};
  const MetadataPuller metadata(stages);
  metadata.add_others(others);
  metadata.add_parameters(parameters);
  metadata.add_tags(field_of(tags, "tags"));
  co_await pull_points(stages, summary);
  co_await pull_checkpoint(stages, assets);
  co_await pull_files(stages, assets);
  if (const std::optional<std::string> message = throttle_message_in(about)) {
    result.remarks.push_back(concat(
        "Comet has throttled it, and may have dropped some of its data (",
        server.sanitize(*message), "); run `waypost upload --verify` where it was recorded"));
  }
  if (staging.is_running())
    result.remarks.emplace_back("Comet shows it as running, so there may be more to pull later");
  if (staging.existing() == nullptr || !result.counts.is_empty()) staging.commit();
  co_return result;
}

}  // namespace waypost::uploader
