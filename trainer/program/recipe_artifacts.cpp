#include "trainer/program/recipe_artifacts.hpp"

#include "store/base/text.hpp"
#include "store/format/artifact_record.hpp"
#include "store/read/artifacts.hpp"
#include "store/read/checkpoints.hpp"
#include "trainer/loop/checkpoint_files.hpp"

namespace waypost::trainer {

void resolve_artifacts(Config& config) {
  if (!config.model_artifact.empty()) store::check_artifact_name(config.model_artifact);
  for (std::string* const path : {&config.model.path, &config.data.path, &config.data.eval_path}) {
    const bool is_reference =
        path->find(':') != std::string::npos && path->find_first_of("/*?") == std::string::npos;
    if (!is_reference || store::is_present(*path)) continue;
    const Artifact found = find_artifact(*path, config.arguments.tracking.store);
    config.input_artifacts.push_back(concat(found.name, ":", found.digest));
    // A repeat of this training must take the same version, wherever the alias has moved since.
    for (std::string& setting : config.settings) {
      const std::size_t at = setting.find(*path);
      if (at != std::string::npos && setting.find("path=") < at)
        setting.replace(at, path->size(), config.input_artifacts.back());
    }
    *path = found.path;
  }
}

void record_inputs(const Config& config, Run& run) {
  for (const std::string& reference : config.input_artifacts)
    std::ignore = run.use_artifact(reference);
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
