// MLflow as a `Destination`: which requests each step of delivery takes. run_finder.hpp finds the
// run, artifacts.hpp has its files and output, and names.hpp and mlflow_metadata.hpp say what
// things are called. The contracts are in destination/destination.hpp.
//
// What may be sent depends on what the run has already, since a parameter cannot change and a name
// may be in another's way. So this remembers the run's names and values, and reads them again with
// the uploader's stamp, before every pass.

#include <algorithm>
#include <limits>

#include "uploader/mlflow/artifacts.hpp"
#include "uploader/mlflow/mlflow_metadata.hpp"
#include "uploader/mlflow/mlflow_registry.hpp"
#include "uploader/mlflow/run_finder.hpp"
#include "uploader/net/json_fields.hpp"
#include "uploader/net/url.hpp"

namespace waypost::uploader {
namespace {

constexpr const char* error_tag = "waypost.error";
/// MLflow's page shows a run's images beside its charts only if the run has this tag.
constexpr const char* images_tag = "mlflow.loggedImages";

Task<RequestResult> without_request(RequestResult result) { co_return result; }

/// A database keeps an infinity as the largest number.
double without_infinity(double value) {
  return std::clamp(value, std::numeric_limits<double>::lowest(),
                    std::numeric_limits<double>::max());
}

/// Whether an earlier point has the same step, time and value. `of_moment` keeps those of the
/// current step and time.
bool is_repeat(const store::Point& point, std::vector<store::Point>& of_moment) {
  if (!of_moment.empty() &&
      (of_moment.back().step != point.step || of_moment.back().time_ms != point.time_ms)) {
    of_moment.clear();
  }
  if (std::ranges::count(of_moment, point.value, &store::Point::value) > 0) return true;
  of_moment.push_back(point);
  return false;
}

/// A run's metrics, its parameters or its tags, as far as they are known.
struct RunValues {
  /// The field that has them in requests and replies.
  const char* field;
  MlflowValues held{};
  /// Also has the names that are on their way.
  PathSet names{};
};

class MlflowDestination final : public Destination {
 public:
  MlflowDestination(Client& client, const MlflowServer& server, std::string key)
      : client_(&client), server_(&server), finder_(client, server, std::move(key)) {}

  Task<RunLookup> look_up() override {
    RunLookup lookup = co_await finder_.look_up();
    if (!server_->store_type) {
      const RequestResult about =
          co_await server_->send(*client_, server_->get("3.0/mlflow/server-info"));
      server_->store_type = text_field(about.body, "store_type");
    }
    open_run();
    co_return lookup;
  }

  Task<RunCreation> create(NewRun run) override {
    RunCreation creation = co_await finder_.create(std::move(run));
    open_run();
    co_return creation;
  }

  Task<RequestResult> join() override {
    if (info_.id.empty()) co_return (co_await look_up()).result;
    co_return RequestResult{.outcome = RequestResult::Outcome::accepted};
  }

  [[nodiscard]] const RemoteRunInfo& info() const override { return info_; }
  std::vector<std::string> take_notes() override { return std::exchange(notes_, {}); }

  Task<RequestResult> send_points(PointBatch batch, const store::Experiment& experiment) override {
    // This is the upload's hot loop, so it writes the JSON text directly.
    std::string body = concat(R"({"run_id":)", store::dump(info_.id), R"(,"metrics":[)");
    for (const auto& [series, points] : batch) {
      const MlflowMetric metric(series);
      const std::string key = claim(metrics_, metric.name);
      if (metric.is_respelled || key != metric.name) note_new_name("metric", series.name, key);
      if (points.front().has(store::has_step) && points.front().has(store::has_epoch))
        note("points have their steps and not their epochs");
      const std::string opening = concat(R"({"key":)", store::dump(key), R"(,"value":)");
      std::vector<store::Point> of_moment;
      for (const store::Point& logged : points) {
        const store::Point point = metric.convert(logged, experiment);
        if (info_.merges_repeats && is_repeat(point, of_moment))
          note(concat("the points of '", key,
                      "' that agree in step, millisecond and value are one"));
        body.append(opening).append(store::json_number(point.value));
        body.append(R"(,"step":)").append(std::to_string(point.step));
        body.append(R"(,"timestamp":)").append(std::to_string(point.time_ms)) += "},";
      }
    }
    body.back() = ']';
    HttpRequest request = server_->post("runs/log-batch", body + "}");
    request.may_be_deferred = true;
    return client_->send_at_most_once(std::move(request));
  }

  Task<RequestResult> send_output(const std::vector<OutputLine>& lines,
                                  std::string /*context*/) override {
    return artifacts_->send_output(lines);
  }

  Task<RequestResult> send_metadata(std::span<const MetadataItem> items) override {
    const MetadataItem& item = items.front();
    if (item.kind == MetadataItem::Kind::parameter) co_return co_await send_parameters(items);
    if (item.kind == MetadataItem::Kind::topic && item.name == removed_tags_topic)
      co_return co_await delete_tags(item.value);
    RequestResult result = co_await send_tags(tags_of(item));
    if (item.kind == MetadataItem::Kind::other) note_new_name("tag", item.name, key_of(item));
    for (const Json& tag : item.kind == MetadataItem::Kind::tags ? item.value : Json::array())
      note_new_name("tag", tag, place(tags_, mlflow_key(tag)));
    const TextArtifact artifact = artifact_of(item);
    if (result.is_accepted() && !artifact.path.empty())
      result = co_await artifacts_->put(artifact.path, artifact.text);
    co_return result;
  }

  Task<RequestResult> send_file(const OutgoingFile& file,
                                const FileObserver& /*observer*/) override {
    RequestResult result = co_await artifacts_->send_file(file);
    const MlflowValues tags{{images_tag, "True"}};
    const bool needs_tag = !ArtifactPath(file).preview.empty() && !tags_.held.contains(images_tag);
    if (result.is_accepted() && needs_tag) result = co_await send_tags(tags);
    co_return result;
  }

  ArtifactRegistry* registry() override { return registry_.get(); }

  /// MLflow has no heartbeats: a run shows as running until it is told otherwise.
  Task<RequestResult> send_heartbeat(bool /*is_offline*/) override {
    if (is_running_) return without_request({.outcome = RequestResult::Outcome::accepted});
    return update({{"status", "RUNNING"}});
  }

  Task<RequestResult> send_end(const RunEnd& end, bool /*is_offline*/) override {
    co_await finder_.delete_late_duplicates();
    RequestResult result{.outcome = RequestResult::Outcome::accepted};
    const MlflowValues tags{{error_tag, end.error.value_or("")}};
    const std::string deletion = store::dump({{"run_id", info_.id}, {"key", error_tag}});
    if (!tags.at(error_tag).empty()) {
      result = co_await send_tags(tags);
    } else if (end.error && tags_.held.erase(error_tag) > 0) {
      result = co_await server_->send(*client_, server_->post("runs/delete-tag", deletion));
    }
    // A deletion that is repeated finds no tag.
    if (!result.is_accepted() && result.status != 404) co_return result;
    Json change{{"status", "KILLED"}, {"end_time", end.end_ms}};
    if (end.state == State::finished) change["status"] = "FINISHED";
    if (end.state == State::failed) change["status"] = "FAILED";
    co_return co_await update(change);
  }

  Task<RemoteSeries> read_series(store::SeriesKey series) override {
    const MlflowMetric metric(series);
    const std::string route =
        concat("2.0/mlflow/metrics/get-history?max_results=25000&run_id=", percent_encode(info_.id),
               "&metric_key=", percent_encode(place(metrics_, metric.name)));
    std::vector<RemoteSeries::Entry> entries;
    RequestResult result;
    do {
      const std::string page = text_field(result.body, "next_page_token");
      const std::string query = page.empty() ? "" : "&page_token=" + percent_encode(page);
      result = co_await server_->send(*client_, server_->get(route + query));
      for (const Json& point : field_of(result.body, "metrics")) {
        const double value = without_infinity(number_field(point, "value").value_or(0));
        entries.push_back({.step = number_field(point, "step").value_or(0),
                           .time_ms = integer_field(point, "timestamp").value_or(0),
                           .value = value,
                           .text = store::format_double(value)});
      }
    } while (!text_field(result.body, "next_page_token").empty());
    const auto convert = [metric](store::Point point, const store::Experiment& experiment) {
      point = metric.convert(point, experiment);
      if (!point.has(store::is_text)) point.value = without_infinity(point.value);
      return point;
    };
    // No entry stands for a point that is text.
    const auto encode_text = [](std::string text) { return std::move(text) + "\n"; };
    co_return RemoteSeries(std::move(entries), result.is_accepted(), encode_text,
                           {convert, server_->store_type != "FileStore"});
  }

  Task<std::optional<std::string>> read_output() override { return artifacts_->read_output(); }
  Task<std::optional<RemoteFiles>> read_files() override { return artifacts_->read_files(); }

  Task<std::string> read_other(std::string name) override {
    if (info_.id.empty()) co_return "";
    const RequestResult result = co_await client_->send_idempotent(
        server_->get("2.0/mlflow/runs/get?run_id=" + percent_encode(info_.id)));
    const Json& run = field_of(result.body, "run");
    std::string shown = entries_of(run, "tags")[name];
    if (shown != tags_.held[name]) artifacts_->expect_changes();
    learn_from(run);
    co_return shown;
  }

  Task<std::vector<std::optional<bool>>> find_metadata(
      std::span<const MetadataItem> items) override {
    const std::optional<Artifacts::Listing> details = co_await artifacts_->list("waypost/details/");
    std::vector<std::optional<bool>> found;
    for (const MetadataItem& item : items) {
      const std::string path = artifact_of(item).path;
      const auto is_held = [&](const auto& tag) {
        return tags_.held.contains(place(tags_, tag.first));
      };
      if (item.kind == MetadataItem::Kind::parameter) {
        found.emplace_back(parameters_.held.contains(key_of(item)));
      } else if (path.empty() || details) {
        found.emplace_back(std::ranges::all_of(tags_of(item), is_held) &&
                           (path.empty() || details->contains(path)));
      } else {
        found.emplace_back();
      }
    }
    co_return found;
  }

 private:
  /// Forgets all about an earlier run, and takes the finder's.
  void open_run() {
    const std::string id = finder_.info("run_id");
    constexpr auto any_size = std::numeric_limits<std::uint64_t>::max();
    const std::string query =
        server_->workspace.empty() ? "" : "?workspace=" + percent_encode(server_->workspace);
    info_ = {.web_address = concat(server_->base_url, "#/experiments/",
                                   percent_encode(finder_.info("experiment_id")), "/runs/",
                                   percent_encode(id), query),
             .image_bytes_max = any_size,
             .file_bytes_max = any_size,
             .id = id,
             .merges_repeats = server_->store_type == "SqlStore"};
    artifacts_ = std::make_unique<Artifacts>(*client_, *server_, finder_.info("artifact_uri"),
                                             [this](const std::string& fact) { note(fact); });
    registry_ = mlflow_registry(*client_, *server_, finder_, *artifacts_);
    for (RunValues* values : {&metrics_, &parameters_, &tags_}) *values = {values->field};
    learn_from(finder_.run());
  }

  /// Only adds, since the reply may be older than a request that has been acknowledged.
  void learn_from(const Json& run) {
    is_running_ = text_field(field_of(run, "info"), "status") == "RUNNING";
    for (RunValues* values : {&metrics_, &parameters_, &tags_}) {
      for (const auto& [name, value] : entries_of(run, values->field)) {
        values->held[name] = value;
        values->names.add(name);
      }
    }
  }

  /// A file store keeps each name as a file, so there one name can be in another's way.
  [[nodiscard]] std::string place(const RunValues& values, const std::string& name) const {
    return server_->store_type == "SqlStore" ? name : values.names.place_for(name);
  }

  std::string claim(RunValues& values, const std::string& name) {
    std::string placed = place(values, name);
    values.names.add(placed);
    return placed;
  }

  /// Returns the name of a parameter or an "other".
  [[nodiscard]] std::string key_of(const MetadataItem& item) const {
    return place(item.kind == MetadataItem::Kind::other ? tags_ : parameters_,
                 mlflow_key(item.name));
  }

  void note(const std::string& fact) {
    if (noted_.insert(fact).second) notes_.push_back("on MLflow, " + fact);
  }

  void note_new_name(std::string_view what, const std::string& name, const std::string& key) {
    if (key != name) note(concat("the ", what, " ", store::in_quotes(name), " is '", key, "'"));
  }

  /// Cuts the value if it is too long, after putting all of it into an artifact.
  Task<RequestResult> make_fit(std::string& value) {
    const TextArtifact whole = shorten_value(value);
    if (whole.path.empty()) return without_request({.outcome = RequestResult::Outcome::accepted});
    return artifacts_->put(whole.path, whole.text);
  }

  Task<RequestResult> send_parameters(std::span<const MetadataItem> items) {
    MlflowValues added;
    for (const MetadataItem& item : items) {
      const std::string key = claim(parameters_, mlflow_key(item.name));
      std::vector<std::string> texts = parameter_texts(item);
      for (std::string& text : texts) {
        const RequestResult result = co_await make_fit(text);
        if (!result.is_accepted()) co_return result;
      }
      MlflowValues versions = parameters_to_add(key, texts, parameters_.held);
      note_new_name("parameter", item.name, key);
      for (const auto& [name, text] : versions) {
        if (name == key) continue;
        note(concat("the parameter '", key, "' cannot change, so its later values are '", key,
                    "::2' and so on"));
      }
      added.merge(versions);
    }
    co_return co_await log(parameters_, std::move(added));
  }

  Task<RequestResult> send_tags(MlflowValues tags) {
    MlflowValues placed;
    for (auto& [name, value] : tags) {
      const std::string key = claim(tags_, name);
      const RequestResult result = co_await make_fit(value);
      if (!result.is_accepted()) co_return result;
      placed[key] = value;
    }
    co_return co_await log(tags_, std::move(placed));
  }

  Task<RequestResult> delete_tags(Json tags) {
    for (const Json& tag : tags) {
      const std::string key = place(tags_, mlflow_key(tag));
      const std::string body = store::dump({{"run_id", info_.id}, {"key", key}});
      const RequestResult result =
          co_await server_->send(*client_, server_->post("runs/delete-tag", body));
      // A tag that was never sent, or is deleted already, is not found.
      if (!result.is_accepted() && result.status != 404) co_return result;
      tags_.held.erase(key);
    }
    co_return RequestResult{.outcome = RequestResult::Outcome::accepted};
  }

  Task<RequestResult> log(RunValues& values, MlflowValues rest) {
    RequestResult result{.outcome = RequestResult::Outcome::accepted};
    while (!rest.empty()) {
      MlflowValues batch;
      while (!rest.empty() && batch.size() < server_->limits.batch_parameters)
        batch.insert(rest.extract(rest.begin()));
      Json body{{"run_id", info_.id}};
      for (const auto& [key, value] : batch)
        body[values.field].push_back({{"key", key}, {"value", value}});
      result = co_await server_->send(*client_, server_->post("runs/log-batch", store::dump(body)));
      if (!result.is_accepted()) break;
      for (const auto& [key, value] : batch) values.held[key] = value;
    }
    co_return result;
  }

  Task<RequestResult> update(Json change) {
    change["run_id"] = info_.id;
    is_running_ = false;
    RequestResult result =
        co_await client_->send_idempotent(server_->post("runs/update", store::dump(change)));
    is_running_ = result.is_accepted() && change["status"] == "RUNNING";
    co_return result;
  }

  Client* client_;
  const MlflowServer* server_;
  RunFinder finder_;
  RemoteRunInfo info_;
  std::unique_ptr<Artifacts> artifacts_;
  std::unique_ptr<ArtifactRegistry> registry_;
  RunValues metrics_{"metrics"};
  RunValues parameters_{"params"};
  RunValues tags_{"tags"};
  /// Whether the server is known to show the run as running.
  bool is_running_ = false;
  std::set<std::string> noted_;
  std::vector<std::string> notes_;
};

}  // namespace

std::unique_ptr<Destination> MlflowServer::destination(Client& client, std::string key) const {
  return std::make_unique<MlflowDestination>(client, *this, std::move(key));
}

}  // namespace waypost::uploader
