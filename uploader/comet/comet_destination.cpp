// Comet as a `Destination`: which requests each step of delivery takes, and what their replies
// mean. comet_requests.hpp builds the requests, read_api.hpp parses what is read back, and
// multipart.hpp sends large files in parts. The contracts are in destination/destination.hpp.

#include <algorithm>

#include "store/base/text.hpp"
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

class CometDestination final : public Destination {
 public:
  CometDestination(Client& client, const CometServer& server, std::string key)
      : client_(&client), requests_(server, std::move(key)) {}

  Task<RunLookup> look_up() override {
    const RequestResult result = co_await client_->send_idempotent(requests_.read("metadata"));
    co_return RunLookup{result, Placement::from_json(result.body)};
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
    return client_->send_at_most_once(requests_.metrics(values));
  }

  Task<RequestResult> send_output(const std::vector<OutputLine>& lines,
                                  std::string context) override {
    return client_->send_at_most_once(requests_.output(lines, context));
  }

  Task<RequestResult> send_metadata(std::span<const MetadataItem> items) override {
    return requests_.send_write(*client_, requests_.metadata(items));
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
    co_return co_await requests_.send_write(*client_, std::move(request));
  }

  Task<RequestResult> send_heartbeat(bool is_offline) override {
    return client_->send_idempotent(requests_.status(true, is_offline));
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
    RequestResult result = co_await read(requests_.read_metric(name));
    std::vector<RemoteSeries::Entry> entries = entries_in(result.body, series.context);
    bool is_whole = shows_whole_series(result, requests_.server().limits);
    if (!series.context.empty() && entries.empty()) {
      // Comet may have put the context before the name, and then need not repeat it in each entry.
      result = co_await read(requests_.read_metric(concat(series.context, "_", name)));
      entries = entries_in(result.body, series.context);
      std::ranges::move(entries_in(result.body, ""), std::back_inserter(entries));
      is_whole = is_whole && shows_whole_series(result, requests_.server().limits);
    }
    co_return RemoteSeries(std::move(entries), is_whole, comet_text);
  }

  Task<std::optional<std::string>> read_output() override {
    const RequestResult result = co_await read(requests_.read("output"));
    if (!result.is_accepted()) co_return std::nullopt;
    co_return text_field(result.body, "output");
  }

  Task<std::optional<RemoteFiles>> read_files() override {
    const RequestResult result = co_await read(requests_.read("asset/list"));
    if (!field_of(result.body, "assets").is_array()) co_return std::nullopt;
    RemoteFiles files;
    for (const Json& asset : result.body.at("assets")) {
      files.emplace(text_field(asset, "assetId"),
                    ListedFile{text_field(asset, "fileName"), number_field(asset, "fileSize")});
    }
    co_return files;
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
};

}  // namespace

std::unique_ptr<Destination> CometServer::destination(Client& client, std::string key) const {
  return std::make_unique<CometDestination>(client, *this, std::move(key));
}

}  // namespace waypost::uploader
