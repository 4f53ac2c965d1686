// Finds and creates the one MLflow run of an experiment's key. MLflow picks a run's id itself, and
// makes another run whenever it is asked to, so the key is kept in a tag. A request whose reply was
// lost, or two uploaders at once, may still make two runs. All uploaders then choose the same one,
// and delete the others as long as nothing has been sent to them.
#pragma once

#include <map>

#include "uploader/mlflow/mlflow_server.hpp"

namespace waypost::uploader {

/// Turns MLflow's list of `{key, value}` into a map. `kind` is `tags`, `params` or `metrics`, whose
/// values are left empty.
std::map<std::string, std::string> entries_of(const Json& run, std::string_view kind);

/// The tasks throw `UploadAborted`, and `Error` if the server refuses a search.
class RunFinder {
 public:
  RunFinder(Client& client, const MlflowServer& server, std::string key)
      : client_(&client), server_(&server), key_(std::move(key)) {}

  /// Searches all MLflow experiments. A deleted run counts as absent.
  Task<RunLookup> look_up();
  /// Needs an earlier `look_up`. Also creates the MLflow experiment, if that is missing.
  Task<RunCreation> create(NewRun wanted);
  /// Deletes a second run that a request without a reply has made since.
  Task<> delete_late_duplicates();

  /// Returns the runs that have this tag, in the MLflow experiments that `look_up` has seen.
  Task<std::vector<Json>> runs_tagged(const std::string& tag, const std::string& value);

  /// The run that was last found or created, as MLflow describes it, or null.
  [[nodiscard]] const Json& run() const { return run_; }
  /// Returns a field of the run's `info`, such as `run_id`.
  [[nodiscard]] std::string info(std::string_view field) const;

 private:
  /// Returns the items under `list` of all pages.
  Task<std::vector<Json>> search(std::string call, Json query, std::string list);
  Task<std::vector<Json>> runs_in(std::vector<std::string> experiment_ids, std::string filter);
  /// Returns the run that counts, or null. `known` is a run that exists, or null.
  Task<Json> choose_run(std::vector<std::string> experiment_ids, Json known);
  /// If the result is accepted, its body has the `experiment_id`.
  Task<RequestResult> open_experiment(std::string name);

  Client* client_;
  const MlflowServer* server_;
  std::string key_;
  Json run_;
  /// The names of the server's experiments, by id.
  std::map<std::string, std::string> experiments_;
  bool has_lost_reply_ = false;
};

}  // namespace waypost::uploader
