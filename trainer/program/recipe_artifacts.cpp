#include "trainer/program/recipe_artifacts.hpp"

#include "store/base/text.hpp"
#include "store/format/artifact_record.hpp"
#include "store/read/artifacts.hpp"
#include "store/read/checkpoints.hpp"
#include "store/read/metadata.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/loop/checkpoint_files.hpp"
#include "trainer/loop/training_state.hpp"

namespace waypost::trainer {

namespace {

/// Returns the versions that the references meant to the training that this one will continue.
Json versions_to_continue_with(const Options& tracking) {
  Json versions;
  check_last_checkpoint(tracking, [&](const Path& checkpoint) {
    const store::Experiment experiment(checkpoint.parent_path().parent_path());
    versions = store::Metadata(experiment.history()).details["recipe"]["artifacts"];
  });
  return versions;
}

/// Returns nothing if `reference` may be a path that is mistyped.
std::optional<Artifact> artifact_named(const std::string& reference, const Path& store) {
  try {
    return find_artifact(reference, store);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found || reference.find(':') != std::string::npos) throw;
    return std::nullopt;
  }
}

void check_model_name(const Config& config) {
  store::check_artifact_name(config.model_artifact);
  std::optional<Artifact> earlier;
  try {
    earlier = find_artifact(config.model_artifact, config.arguments.tracking.store);
  } catch (const Error&) {
    return;  // The name is new, or its last version is not here.
  }
  require(earlier->type == store::model_artifact_type, "tracking.artifact names ",
          store::in_quotes(earlier->name), ", which is no model; choose another name");
}

}  // namespace

void resolve_artifacts(Config& config) {
  if (!config.model_artifact.empty()) check_model_name(config);
  for (const auto& [setting, path] : {std::pair("model.path", &config.model.path),
                                      {"data.path", &config.data.path},
                                      {"data.eval_path", &config.data.eval_path}}) {
    if (path->empty() || path->find_first_of("/*?") != std::string::npos ||
        store::is_present(*path))
      continue;
    const Json earlier = versions_to_continue_with(config.arguments.tracking)[*path];
    const std::optional<Artifact> found = artifact_named(
        earlier.is_string() ? earlier.get<std::string>() : *path, config.arguments.tracking.store);
    if (!found) continue;
    const std::string& version = config.input_artifacts[*path] =
        concat(found->name, ":", found->digest);
    // A repeat of this training must take the same version, wherever the alias has moved since.
    const std::string start = concat(setting, "=");
    std::erase_if(config.settings, [&](const std::string& one) { return one.starts_with(start); });
    config.settings.push_back(start + version);
    *path = found->path;
  }
}

void record_inputs(const Config& config, Run& run) {
  for (const auto& [reference, version] : config.input_artifacts)
    std::ignore = run.use_artifact(version);
}

bool record_model(const Config& config, Run& run, const TrainingResult& result) {
  if (config.model_artifact.empty() && config.input_artifacts.empty()) return true;
  const std::string name =
      config.model_artifact.empty() ? "model-" + run.key().substr(0, 8) : config.model_artifact;
  const store::Experiment experiment(run.store() / run.key());
  const std::vector<store::StoredCheckpoint> chosen =
      store::chosen_checkpoints(experiment, store::CheckpointChoice::best);
  // A command that is run again has trained nothing, and must not move `latest` back.
  const auto is_made = [&](const store::ArtifactRecord& record) {
    return record.action == store::ArtifactRecord::Action::made && record.name == name;
  };
  if (chosen.empty() ||
      (result.was_finished &&
       std::ranges::any_of(store::artifact_records(experiment.history()), is_made)))
    return true;
  const store::StoredCheckpoint& checkpoint = chosen.front();
  const Json metadata{{"step", checkpoint.step},
                      {"score", store::value_or_null(checkpoint.first().score)}};
  return run
      .log_artifact(checkpoint.shards.front().path,
                    {.name = name,
                     .type = store::model_artifact_type,
                     .metadata = Value::from_json(store::dump(metadata)),
                     .excluded = {resume_files.begin(), resume_files.end()}})
      .has_value();
}

}  // namespace waypost::trainer
