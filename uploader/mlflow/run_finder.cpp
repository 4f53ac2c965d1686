#include "uploader/mlflow/run_finder.hpp"

#include <algorithm>

#include "uploader/net/json_fields.hpp"
#include "uploader/net/url.hpp"
#include "uploader/sync/uploader_stamp.hpp"

namespace waypost::uploader {
namespace {

constexpr const char* key_tag = "waypost.key";
/// MLflow's own workspaces are chosen with the server, so an experiment's is only written down.
constexpr const char* workspace_tag = "waypost.workspace";

std::string id_of_run(const Json& run) { return text_field(field_of(run, "info"), "run_id"); }

/// An uploader leaves its stamp before it sends anything else.
bool is_in_use(const Json& run) {
  return entries_of(run, "tags").contains(stamp_name) || !entries_of(run, "metrics").empty() ||
         !entries_of(run, "params").empty();
}

std::string tag_filter(std::string_view tag, std::string_view value) {
  return concat("tags.`", tag, "` = '", value, "'");
}

}  // namespace

std::map<std::string, std::string> entries_of(const Json& run, std::string_view kind) {
  std::map<std::string, std::string> entries;
  for (const Json& entry : field_of(field_of(run, "data"), kind))
    entries[text_field(entry, "key")] = text_field(entry, "value");
  return entries;
}

std::string RunFinder::info(std::string_view field) const {
  return text_field(field_of(run_, "info"), field);
}

Task<std::vector<Json>> RunFinder::search(std::string call, Json query, std::string list) {
  std::vector<Json> found;
  query["max_results"] = 1000;
  do {
    const RequestResult result =
        co_await client_->send_idempotent(server_->post(call, store::dump(query)));
    if (result.is_accepted()
            ? !result.body.is_object()
            : result.status < 500 && result.status != 403 && !result.body.contains("error_code")) {
      throw UploadAborted(concat(server_->origin, " does not answer as MLflow does (HTTP ",
                                 result.status, "); check MLFLOW_TRACKING_URI"),
                          false);
    }
    if (!result.is_accepted())
      throw Error(ErrorKind::io, concat("MLflow would not search for it (", result.reason, ")"));
    std::ranges::copy(field_of(result.body, list), std::back_inserter(found));
    query["page_token"] = text_field(result.body, "next_page_token");
  } while (!text_field(query, "page_token").empty());
  co_return found;
}

Task<std::vector<Json>> RunFinder::runs_in(std::vector<std::string> experiment_ids,
                                           std::string filter) {
  // A database takes only so many values in one statement.
  constexpr std::size_t ids_max = 500;
  std::vector<Json> runs;
  for (std::span rest(experiment_ids); !rest.empty();) {
    Json query;
    query["experiment_ids"] = rest.first(std::min(rest.size(), ids_max));
    query["filter"] = filter;
    rest = rest.subspan(query["experiment_ids"].size());
    const std::vector<Json> found = co_await search("runs/search", query, "runs");
    runs.insert(runs.end(), found.begin(), found.end());
  }
  co_return runs;
}

Task<std::vector<Json>> RunFinder::runs_tagged(const std::string& tag, const std::string& value) {
  std::set<std::string> ids{info("experiment_id")};
  for (const auto& [id, name] : experiments_) ids.insert(id);
  return runs_in({ids.begin(), ids.end()}, tag_filter(tag, value));
}

Task<Json> RunFinder::choose_run(std::vector<std::string> experiment_ids, Json known) {
  std::vector<Json> runs;
  for (const bool is_last_look : {false, true}) {
    runs = co_await runs_in(experiment_ids, tag_filter(key_tag, key_));
    if (!known.is_null() && std::ranges::count(runs, id_of_run(known), id_of_run) == 0)
      runs.push_back(known);
    if (is_last_look || runs.size() < 2 || std::ranges::any_of(runs, is_in_use)) break;
    // The uploader that made one of them may have seen no other, and be about to use it.
    co_await Sleep(client_->network(), std::chrono::seconds(2));
  }
  std::ranges::sort(runs, {},
                    [](const Json& run) { return std::pair(!is_in_use(run), id_of_run(run)); });
  for (std::size_t index = 1; index < runs.size(); ++index) {
    const std::string body = store::dump({{"run_id", id_of_run(runs[index])}});
    if (!is_in_use(runs[index]))
      co_await server_->send(*client_, server_->post("runs/delete", body));
  }
  co_return runs.empty() ? Json() : runs.front();
}

Task<RunLookup> RunFinder::look_up() {
  const std::vector<Json> listed = co_await search("experiments/search", Json(), "experiments");
  experiments_.clear();
  std::vector<std::string> ids;
  for (const Json& one : listed)
    experiments_[ids.emplace_back(text_field(one, "experiment_id"))] = text_field(one, "name");
  run_ = co_await choose_run(ids, Json());
  if (run_.is_null()) {
    co_return RunLookup{{.outcome = RequestResult::Outcome::refused,
                         .status = 404,
                         .reason = concat("no run has it in the tag ", key_tag)}};
  }
  co_return RunLookup{
      {.outcome = RequestResult::Outcome::accepted},
      Placement{entries_of(run_, "tags")[workspace_tag], experiments_[info("experiment_id")]}};
}

Task<RequestResult> RunFinder::open_experiment(std::string name) {
  RequestResult result{.outcome = RequestResult::Outcome::accepted};
  for (const auto& [id, known_name] : experiments_) {
    if (name.empty() ? id != server_->default_experiment_id : name != known_name) continue;
    result.body["experiment_id"] = id;
    co_return result;
  }
  if (!name.empty()) {
    // Without this tag, MLflow's page opens an experiment in its view for language models' traces.
    const std::string body =
        concat(R"({"name":)", store::dump(name),
               R"(,"tags":[{"key":"mlflow.experimentKind","value":"custom_model_development"}]})");
    result = co_await client_->send_idempotent(server_->post("experiments/create", body));
    if (!result.already_exists) co_return result;
    result = co_await client_->send_idempotent(
        server_->get("2.0/mlflow/experiments/get-by-name?experiment_name=" + percent_encode(name)));
    result.body = Json(field_of(result.body, "experiment"));
  }
  if (result.is_accepted() && text_field(result.body, "lifecycle_stage") != "active") {
    result.outcome = RequestResult::Outcome::refused;
    result.reason = name.empty() ? concat("it has no active experiment with the id ",
                                          store::in_quotes(server_->default_experiment_id))
                                 : concat(store::in_quotes(name), " is deleted there");
  }
  co_return result;
}

Task<RunCreation> RunFinder::create(NewRun wanted) {
  RunCreation creation;
  RequestResult& result = creation.result;
  result = co_await open_experiment(wanted.placement.project);
  if (!result.is_accepted()) co_return creation;
  const std::vector<std::string> ids(1, text_field(result.body, "experiment_id"));
  Json body{{"experiment_id", ids[0]}, {"start_time", wanted.start_ms}};
  body["tags"].push_back({{"key", key_tag}, {"value", key_}});
  if (!wanted.placement.workspace.empty())
    body["tags"].push_back({{"key", workspace_tag}, {"value", wanted.placement.workspace}});
  for (int tries = 0; tries < 10 && run_.is_null(); ++tries) {
    result = co_await client_->send_at_most_once(server_->post("runs/create", store::dump(body)));
    if (result.outcome == RequestResult::Outcome::unknown) {
      creation.has_lost_reply = has_lost_reply_ = true;
    } else if (!result.is_accepted()) {
      co_return creation;
    }
    run_ = co_await choose_run(ids, field_of(result.body, "run"));
  }
  if (run_.is_null() || id_of_run(run_) != id_of_run(field_of(result.body, "run"))) {
    result.outcome = RequestResult::Outcome::refused;
    result.already_exists = !run_.is_null();
  }
  co_return creation;
}

Task<> RunFinder::delete_late_duplicates() {
  const std::vector<std::string> ids(1, info("experiment_id"));
  if (has_lost_reply_) co_await choose_run(ids, Json());
}

}  // namespace waypost::uploader
