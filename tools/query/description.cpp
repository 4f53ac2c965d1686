#include "tools/query/description.hpp"

#include <algorithm>

#include "store/read/checkpoints.hpp"
#include "store/read/logged_files.hpp"
#include "tools/query/console.hpp"
#include "tools/query/upload_annotator.hpp"
#include "uploader/plan/outgoing_files.hpp"

namespace waypost::query {
namespace {

/// Lists the checkpoints that a resume may choose from.
Json describe_checkpoints(const store::Experiment& experiment) {
  Json checkpoints = Json::array();
  const std::vector<store::StoredCheckpoint> recorded = store::list_checkpoints(experiment);
  if (recorded.empty()) return checkpoints;
  const std::vector<const store::StoredCheckpoint*> bests = store::best_checkpoints(recorded);
  const uploader::LedgerState ledger = ledger_of(experiment, Server::configured());
  for (const store::StoredCheckpoint& checkpoint : recorded) {
    if (!checkpoint.is_usable()) continue;
    checkpoints.push_back({{"step", checkpoint.step},
                           {"time", checkpoint.shards.front().time_ms},
                           {"path", checkpoint.shards.front().path.native()},
                           {"shards", checkpoint.shards.size()},
                           {"bytes", checkpoint.bytes()},
                           {"score", store::value_or_null(checkpoint.first().score)},
                           {"best", std::ranges::count(bests, &checkpoint) > 0},
                           {"sent", uploader::is_acknowledged(experiment, checkpoint, ledger)},
                           {"superseded", checkpoint.attempt().is_superseded}});
  }
  return checkpoints;
}

Json describe_files(const store::Experiment& experiment) {
  Json files = Json::array();
  for (const store::LoggedFile& file : store::logged_files(experiment)) {
    files.push_back({{"name", file.label.name},
                     {"type", store::text_or_null(file.label.type)},
                     {"extension", store::text_or_null(file.label.extension)},
                     {"model", store::text_or_null(file.label.model)},
                     {"uri", store::text_or_null(file.uri)},
                     {"bytes", file.digest.bytes},
                     {"hash", file.digest.hash},
                     {"freed", file.is_freed},
                     {"step", store::value_or_null(file.label.step)}});
  }
  return files;
}

}  // namespace

Json describe(store::Experiment& experiment, store::ScanDepth depth) {
  const store::Metadata metadata(experiment.history());
  Json full = to_json_with_upload_status(annotated_summary(experiment, metadata, depth));
  full["others"] = metadata.others;
  full["details"] = metadata.details;
  if (metadata.html) full["details"]["html"] = *metadata.html;
  full["output_pieces"] = count_output(experiment);
  std::map<std::string, Json*> params_by_attempt;
  for (Json& attempt : full["attempts"])
    params_by_attempt[attempt.at("id")] = &(attempt["params"] = Json::object());
  for (const auto* parameters : {&metadata.unused_parameters, &metadata.parameters}) {
    for (const auto& [name, values] : *parameters) {
      for (const store::ParameterValue& given : values) {
        const auto found = params_by_attempt.find(experiment.attempts()[given.attempt].id);
        if (found != params_by_attempt.end()) (*found->second)[name] = given.value;
      }
    }
  }
  full["checkpoints"] = describe_checkpoints(experiment);
  full["files"] = describe_files(experiment);
  full["forks"] = experiment.history().diverged_launches;
  return full;
}

}  // namespace waypost::query
