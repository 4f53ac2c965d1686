#include "uploader/pull/pull.hpp"

#include <set>

#include "store/base/text.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/pull/pull_stages.hpp"

namespace waypost::uploader {
namespace {

using store::concat;
using store::Json;

/// Comet gives every value back as text.
Json value_in(const Json& entry) {
  const Json& value = field_of(entry, "valueCurrent");
  try {
    return value.is_string() ? store::parse_json(value.get<std::string>()) : value;
  } catch (const Error&) {
    return value;
  }
}

class DetailPuller {
 public:
  explicit DetailPuller(const PullContext& pull) : pull_(&pull) {
    if (pull.launch.resident() == nullptr) return;
    for (const MetadataItem& detail : details_of(*pull.launch.resident()))
      ours_.emplace(detail.id(), detail);
  }

  void add_others(const Listing& others) const {
    for (const auto& [name, entry] : others) {
      const bool is_bookkeeping =
          name == marker_name || name == overlap_name || name == "offline_experiment";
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
          {{"values", Json::array({parameter_from_wire(name, value_in(entry), Json::object())})}});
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
    const Json value = ours.kind == MetadataItem::Kind::parameter ? ours.value.at("parameterValue")
                                                                  : wire_value(ours.value, false);
    return value != value_in(entry) && value != field_of(entry, "valueCurrent") &&
           pull_->launch.ledger().item(ours.id()) == ours.fingerprint();
  }

  void add(store::EventKind kind, const Json& body) const {
    pull_->launch.recorder(0).add_event(pull_->launch.start_ms(), kind, body);
    ++pull_->result.amount.details;
  }

  const PullContext* pull_;
  /// By id.
  std::map<std::string, MetadataItem> ours_;
};

Task<Json> require_reply(Client& client, const CometRequests& protocol, std::string what) {
  const HttpRequest request = protocol.read(what);
  const RequestResult answer = co_await client.call(request);
  if (answer.is_accepted() && answer.body.is_object()) co_return answer.body;
  if (what == "metadata") {
    throw Error(ErrorKind::not_found, concat(client.destination().origin,
                                             " has no experiment with that key that this "
                                             "API key may read (",
                                             answer.reason, "); check both"));
  }
  throw Error(ErrorKind::io,
              concat("Comet would not give the experiment's ", what, " (", answer.reason, ")"));
}

Task<Listing> require_listing(Client& client, const CometRequests& protocol, std::string what) {
  const Json reply = co_await require_reply(client, protocol, what);
  std::optional<Listing> listing = what == "asset/list" ? listing_of(reply, "assets", "assetId")
                                                        : listing_of(reply, "values", "name");
  if (!listing)
    throw Error(ErrorKind::io,
                concat("Comet's reply about the experiment's ", what, " has no list"));
  co_return std::move(*listing);
}

}  // namespace

Task<PullResult> pull(Client& client, std::string key, const store::Store& store) {
  const CometRequests protocol(client.destination(), key);
  const Json about = co_await require_reply(client, protocol, "metadata");
  const Listing others = co_await require_listing(client, protocol, "log-other");
  const Listing parameters = co_await require_listing(client, protocol, "parameters");
  const Json tags = co_await require_reply(client, protocol, "tags");
  const Listing summary = co_await require_listing(client, protocol, "metrics/summary");
  const Listing assets = co_await require_listing(client, protocol, "asset/list");

  store.create();
  PullStaging launch(store, key, client.destination().id, about, UploaderStamp::among(others));
  PullResult result;
  const PullContext stages{client, protocol, launch, result};
  const DetailPuller details(stages);
  details.add_others(others);
  details.add_parameters(parameters);
  details.add_tags(field_of(tags, "tags"));
  co_await pull_points(stages, summary);
  co_await pull_checkpoint(stages, assets);
  co_await pull_files(stages, assets);
  if (launch.is_running())
    result.remarks.emplace_back("Comet shows it as running, so there may be more to pull later");
  if (launch.resident() == nullptr || !result.amount.is_empty()) launch.commit();
  co_return result;
}

}  // namespace waypost::uploader
