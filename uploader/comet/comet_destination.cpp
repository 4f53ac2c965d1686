// Comet as a `Destination`: which requests each step of delivery takes, and what their replies
// mean. comet_requests.hpp builds the requests, read_api.hpp parses what is read back, and
// multipart.hpp sends large files in parts. The contracts are in destination/destination.hpp.

#include <algorithm>
#include <set>

#include "store/base/text.hpp"
#include "uploader/comet/comet_registry.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/comet/multipart.hpp"
#include "uploader/comet/read_api.hpp"
#include "uploader/comet/zip.hpp"
#include "uploader/plan/run_state.hpp"

namespace waypost::uploader {
namespace {

/// Names the read that shows an item. Returns an empty string if Comet has none.
std::string read_for(const MetadataItem& item) {
  using Kind = MetadataItem::Kind;
  if (item.kind == Kind::topic) return item.name == "graph" ? "graph" : "";
  if (item.kind == Kind::parameter) return "parameters";
  if (item.kind == Kind::other) return "log-other";
  return item.kind == Kind::tags ? "tags" : "html";
}

/// Whether the reply to `read_for(item)` shows the item, unless that is a parameter or an other.
std::optional<bool> shows(const RequestResult& result, const MetadataItem& item) {
  if (!result.is_accepted() || !result.body.is_object()) return std::nullopt;
  if (item.kind != MetadataItem::Kind::tags) {
    const bool is_empty = item.value.is_string() && item.value.get<std::string>().empty();
    return is_empty || !text_field(result.body, read_for(item)).empty();
  }
  const Json& held = field_of(result.body, "tags");
  return std::ranges::all_of(
      item.value, [&](const Json& tag) { return std::count(held.begin(), held.end(), tag) > 0; });
}

HttpRequest deferrable(HttpRequest request) {
  request.may_be_deferred = true;
  return request;
}

/// Takes the entries of one context out of a reply about one name.
std::vector<RemoteSeries::Entry> entries_of_context(const Json& reply, const std::string& context) {
  std::vector<RemoteSeries::Entry> entries;
  for (auto& [series, shown] : series_in(reply)) {
    if (series.second == context) std::ranges::move(shown, std::back_inserter(entries));
  }
  return entries;
}

/// Whether Comet would have put the histogram into this file, to whose name it may add `.json`.
bool is_joined_into(const ListedFile& joined, const store::FileAttributes& label) {
  return (joined.name == label.name || joined.name == label.name + ".json") &&
         (joined.context.empty() || joined.context == label.context);
}

class CometDestination final : public Destination {
 public:
  CometDestination(Client& client, const CometServer& server, std::string key)
      : client_(&client), requests_(server, std::move(key)) {}

  Task<RunLookup> look_up() override {
    const RequestResult result = co_await client_->send_idempotent(requests_.read("metadata"));
    std::optional<std::string> throttled = throttle_message_in(result.body);
    if (throttled) throttled = requests_.server().sanitize(*throttled);
    co_return RunLookup{result, Placement::from_json(result.body), throttled};
  }

  Task<RunCreation> create(NewRun run) override {
    const HttpRequest request = requests_.add_run(run.placement, run.is_offline);
    RequestResult result = co_await client_->send_at_most_once(request);
    // Comet refuses a key that it has, so a repeat makes no second run.
    const bool has_lost_reply = result.outcome == RequestResult::Outcome::unknown;
    if (has_lost_reply) result = co_await client_->send_idempotent(request);
    take_registration(result);
    co_return RunCreation{result, has_lost_reply};
  }

  Task<RequestResult> join() override {
    RequestResult result = co_await client_->send_idempotent(requests_.get_run());
    take_registration(result);
    co_return result;
  }

  [[nodiscard]] const RemoteRunInfo& info() const override { return requests_.info(); }

  Task<RequestResult> send_points(PointBatch batch, const store::Experiment& experiment) override {
    // This is the upload's hot loop, so it writes the JSON text directly.
    std::string values;
    for (const auto& [series, points] : batch) {
      const std::string opening =
          concat(R"({"metricName":)", store::dump(metric_name_of(series)), R"(,"context":)",
                 store::json_string_or_null(series.context), ",");
      for (const store::Point& point : points) {
        if (!values.empty()) values += ',';
        values += opening;
        append_point_fields(values, point, experiment);
        values.append(R"(,"timestamp":)").append(std::to_string(point.time_ms)) += '}';
      }
    }
    return client_->send_at_most_once(deferrable(requests_.metrics(values)));
  }

  Task<RequestResult> send_output(const std::vector<OutputLine>& lines,
                                  std::string context) override {
    return client_->send_at_most_once(deferrable(requests_.output(lines, context)));
  }

  Task<RequestResult> send_metadata(std::span<const MetadataItem> items) override {
    return requests_.send_write(*client_, deferrable(requests_.metadata(items)));
  }

  Task<RequestResult> send_file(const OutgoingFile& file, const FileObserver& observer) override {
    HttpRequest request =
        file.uri.empty() ? requests_.file(file.asset) : requests_.link(file.asset, file.uri);
    request.content = file.content;
    if (!file.content && file.uri.empty()) request.body = file.bytes;
    if (needs_zipping(file.asset.label)) {
      request.body = zipped_patch(file.content ? file.content->read_all() : request.body);
      request.content.reset();
    } else if (requests_.takes_in_parts(file)) {
      const std::optional<RequestResult> result =
          co_await send_in_parts(*client_, requests_, *this, file, observer);
      if (result) co_return *result;
    }
    co_return co_await requests_.send_write(*client_, deferrable(std::move(request)));
  }

  ArtifactRegistry* registry() override { return registry_.get(); }

  Task<RequestResult> send_heartbeat(bool is_offline) override {
    RequestResult result = co_await client_->send_idempotent(requests_.status(true, is_offline));
    requests_.accept_status(result.body);
    co_return result;
  }

  Task<RequestResult> send_end(const RunEnd& end, bool is_offline) override {
    RequestResult result{.outcome = RequestResult::Outcome::accepted};
    if (end.error)
      result = co_await client_->send_idempotent(requests_.crash(*end.error, is_crash(end.state)));
    if (result.is_accepted())
      result = co_await client_->send_idempotent(requests_.status(false, is_offline));
    if (result.is_accepted())
      result = co_await client_->send_idempotent(requests_.recorded_times(end));
    co_return result;
  }

  Task<RemoteSeries> read_series(store::SeriesKey series) override {
    const std::string name = metric_name_of(series);
    RequestResult result = co_await read(requests_.read_metric(shown_name(name, series.context)));
    std::vector<RemoteSeries::Entry> entries = entries_of_context(result.body, series.context);
    bool is_whole = shows_whole_series(result, requests_.server().limits);
    if (!series.context.empty() && entries.empty()) {
      // Not every server is known to put the context before the name.
      result = co_await read(requests_.read_metric(name));
      entries = entries_of_context(result.body, series.context);
      is_whole = is_whole && shows_whole_series(result, requests_.server().limits);
    }
    co_return RemoteSeries(std::move(entries), is_whole, comet_text);
  }

  Task<std::vector<RemoteSeries>> read_many_series(std::vector<store::SeriesKey> wanted) override {
    std::vector<RemoteSeries> found;
    if (!reads_all_metrics_) co_return found;
    const RequestResult result = co_await client_->send_at_most_once(requests_.read_all_metrics());
    reads_all_metrics_ = result.is_accepted() && field_of(result.body, "metrics").is_array();
    if (!reads_all_metrics_) co_return found;
    ShownSeries shown = series_in(result.body);
    for (const store::SeriesKey& series : wanted) {
      const std::string name = metric_name_of(series);
      const std::pair prefixed(shown_name(name, series.context), series.context);
      const auto& entries =
          shown[shown.contains(prefixed) ? prefixed : std::pair(name, series.context)];
      found.emplace_back(entries, entries.size() < requests_.server().limits.points_kept,
                         comet_text);
    }
    co_return found;
  }

  Task<std::optional<std::string>> read_output() override {
    const RequestResult result = co_await read(requests_.read("output"));
    if (!result.is_accepted()) co_return std::nullopt;
    co_return text_field(result.body, "output");
  }

  Task<std::optional<RemoteFiles>> read_files() override {
    const RequestResult result = co_await read(requests_.read_assets());
    if (!field_of(result.body, "assets").is_array()) co_return std::nullopt;
    RemoteFiles files;
    for (const Json& asset : result.body.at("assets")) {
      files.emplace(text_field(asset, "assetId"),
                    ListedFile{.name = text_field(asset, "fileName"),
                               .size = number_field(asset, "fileSize"),
                               .is_joined = text_field(asset, "type") == "histogram_combined_3d",
                               .context = text_field(asset, "runContext")});
    }
    co_return files;
  }

  /// A joined file has no ids inside, so each of its steps vouches for one histogram.
  Task<> find_joined(std::span<const OutgoingFile> files, RemoteFiles& listed) override {
    RemoteFiles found;
    for (const auto& [id, joined] : listed) {
      if (!joined.is_joined) continue;
      std::optional<std::multiset<std::optional<std::int64_t>>> steps;
      for (const OutgoingFile& file : files) {
        const store::FileAttributes& label = file.asset.label;
        if (label.type != requests_.server().joined_type || !is_joined_into(joined, label))
          continue;
        if (!steps) steps = co_await read_steps(id);
        if (steps->extract(label.step))
          found[label.id] = {label.name, static_cast<double>(file.digest.bytes)};
      }
    }
    listed.merge(found);
  }

  Task<bool> clear_throttle() override {
    const RequestResult result =
        co_await requests_.send_write(*client_, requests_.mark_not_throttled());
    co_return result.is_accepted();
  }

  Task<std::string> read_other(std::string name) override {
    const RequestResult result = co_await read(requests_.read("log-other"));
    co_return current_text(listing_of(result.body, "values", "name").value_or(Listing()), name);
  }

  Task<std::vector<std::optional<bool>>> find_metadata(
      std::span<const MetadataItem> items) override {
    // One read lists all parameters, and another all others.
    std::map<std::string, std::optional<Listing>> listings;
    std::vector<std::optional<bool>> found;
    for (const MetadataItem& item : items) {
      const std::string what = read_for(item);
      const bool is_listed =
          item.kind == MetadataItem::Kind::parameter || item.kind == MetadataItem::Kind::other;
      RequestResult result;
      if (!what.empty() && !listings.contains(what)) result = co_await read(requests_.read(what));
      if (is_listed) listings.try_emplace(what, listing_of(result.body, "values", "name"));
      found.push_back(is_listed ? std::nullopt : shows(result, item));
      if (is_listed && listings[what]) found.back() = listings[what]->contains(item.name);
    }
    co_return found;
  }

 private:
  /// Limits the tries, so that one read on which Comet chokes aborts no upload.
  Task<RequestResult> read(HttpRequest request) {
    return client_->send_with_retry_limit(std::move(request), requests_.read("metadata"), 10);
  }

  Task<std::multiset<std::optional<std::int64_t>>> read_steps(std::string joined_id) {
    const RequestResult result = co_await read(requests_.read_asset(joined_id));
    std::multiset<std::optional<std::int64_t>> steps;
    for (const Json& histogram : field_of(result.body, "histograms"))
      steps.insert(integer_field(histogram, "step"));
    co_return steps;
  }

  /// Takes in the reply to creating or joining. Sets its `abort_reason` if it is not Comet's.
  void take_registration(RequestResult& result) {
    const bool has_no_such_route =
        (result.status == 404 || result.status == 405) && error_code_in(result.body) == 0;
    if (result.is_accepted() ? requests_.accept_registration(result.body) : !has_no_such_route)
      return;
    result.abort_reason =
        concat(requests_.server().origin, " does not answer as Comet does; check ",
               "COMET_URL_OVERRIDE, which ends in /clientlib/");
  }

  Client* client_;
  CometRequests requests_;
  std::unique_ptr<ArtifactRegistry> registry_ = comet_registry(*client_, requests_, *this);
  /// This turns false if the server turns out not to answer that read.
  bool reads_all_metrics_ = true;
};

}  // namespace

std::unique_ptr<Destination> CometServer::destination(Client& client, std::string key) const {
  return std::make_unique<CometDestination>(client, *this, std::move(key));
}

}  // namespace waypost::uploader
