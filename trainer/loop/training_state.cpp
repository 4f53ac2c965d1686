#include "trainer/loop/training_state.hpp"

#include "agent/start/wrapper_channel.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/index/store.hpp"
#include "store/read/checkpoints.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/loop/checkpoint_files.hpp"

namespace waypost::trainer {
namespace {

Json fixed_settings_of(const TrainingArguments& arguments) {
  Json settings = store::parse_json(Value::map(arguments.checkpoint.fixed_settings).json());
  // Scores of two kinds could not say which checkpoint is the best.
  settings["eval.best_metric"] = arguments.eval.best_metric;
  settings["eval.higher_is_better"] = arguments.eval.higher_is_better;
  return settings;
}

/// Calls `visit(stored name, field)` for each field that JSON can hold as it is.
template <typename State, typename Visit>
void for_each_plain_field(State& state, Visit visit) {
  visit("step", state.step);
  visit("steps", state.steps);
  visit("steps_asked", state.requested_steps);
  visit("epochs_asked", state.requested_epochs);
  visit("epoch", state.position.epoch);
  visit("offset", state.position.offset);
  visit("first_loss", state.first_loss);
  visit("is_told_to_stop", state.is_stop_requested);
  visit("is_out_of_patience", state.is_out_of_patience);
  visit("owes_evaluation", state.is_evaluation_pending);
  visit("evaluated_examples", state.evaluation_sums.examples);
  visit("evaluated_loss_sum", state.evaluation_sums.loss_sum);
  visit("evaluated_count", state.evaluation_sums.count);
  visit("sample", state.sample);
  visit("best_score", state.best_score);
  visit("evaluations_since_best", state.evaluations_since_best);
  visit("trained", state.trained);
}

bool is_intact(const store::StoredCheckpoint& checkpoint) {
  try {
    store::verify_checkpoint(checkpoint);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::damaged) throw;
    return false;
  }
}

Checkpoint folders_of(const store::StoredCheckpoint& stored) {
  Checkpoint checkpoint{stored.step, stored.shards.front().path, {}};
  for (const auto& shard : stored.shards) checkpoint.shards.push_back(shard.path);
  return checkpoint;
}

std::vector<store::StoredCheckpoint> training_checkpoints(const store::Experiment& experiment) {
  std::vector<store::StoredCheckpoint> usable = store::list_checkpoints(experiment);
  std::erase_if(usable, [](const store::StoredCheckpoint& one) {
    return !one.is_usable() || one.shards.front().attempt->role != Role::training;
  });
  return usable;
}

/// Returns the folder of the experiment that a start with these options would continue.
std::optional<Path> folder_to_continue(const Options& tracking) {
  const store::Settings settings;
  const store::Store runs(tracking.store, settings);
  std::string key = tracking.key.empty() ? agent::resumable_key() : tracking.key;
  if (key.empty()) key = settings.get("comet", "experiment_key");
  return !key.empty() && runs.has(key) ? std::optional(runs.folder_of(key)) : std::nullopt;
}

/// Refuses the checkpoint if a wanted value differs from the saved one. `describe` is called with
/// the first such name and its saved value.
template <typename Describe>
void require_same(const Json& saved, const Json& wanted, Describe describe) {
  // A name that the checkpoint lacks is reported last, since it follows from another change.
  for (const bool needs_both : {true, false}) {
    for (const auto& [name, value] : wanted.items()) {
      if (saved.contains(name) == needs_both && saved.value(name, Json()) != value)
        refuse_change(describe(name, saved.value(name, Json())));
    }
  }
}

}  // namespace

void refuse_change(const std::string& what) {
  throw Error(ErrorKind::invalid, concat("the experiment's checkpoint was trained with ", what,
                                         "; go back to that, or use another key"));
}

std::string encode_metrics(const Metrics& metrics) {
  Json texts = Json::object();
  for (const auto& [name, value] : metrics) texts[name] = store::format_double(value);
  return store::dump(texts);
}

Metrics decode_metrics(const std::string& text) {
  Metrics metrics;
  for (const auto& [name, number] :
       store::parse_json(text).get<std::map<std::string, std::string>>())
    metrics[name] = store::parse_number<double>(number).value();
  return metrics;
}

void write_state(const TrainingState& state, const TrainingArguments& arguments,
                 const Path& checkpoint) {
  Json saved{{"metrics", encode_metrics(state.metrics)},
             {"best_step", state.best_step ? Json(*state.best_step) : Json()},
             {"fixed_settings", fixed_settings_of(arguments)},
             {"fixed_contents", arguments.checkpoint.fixed_contents}};
  for_each_plain_field(state, [&](const char* name, const auto& field) { saved[name] = field; });
  // A callback's state may be any bytes.
  for (const auto& [name, bytes] : state.callbacks)
    saved["callbacks"][name] = std::vector<std::uint8_t>(bytes.begin(), bytes.end());
  store::write_synced(checkpoint / state_document, store::encode_document(std::move(saved)));
}

TrainingState read_state(const Path& checkpoint, const TrainingArguments& arguments) {
  if (!store::is_present(checkpoint)) {
    throw Error(ErrorKind::not_found,
                concat(checkpoint, " is not there; every rank needs to see the same store"));
  }
  require(store::is_present(checkpoint / state_document),
          "the experiment's checkpoint was not saved by this trainer; use another key");
  const Json saved = store::read_document(checkpoint / state_document);
  // The contents come first, since a setting such as the context may follow from them.
  require_same(
      saved.at("fixed_contents"), arguments.checkpoint.fixed_contents,
      [](const std::string& name, const Json& /*hash*/) { return "other contents in " + name; });
  require_same(saved.at("fixed_settings"), fixed_settings_of(arguments),
               [](const std::string& name, const Json& value) {
                 return concat(name, "=", store::dump(value));
               });
  TrainingState state;
  for_each_plain_field(state, [&](const char* name, auto& field) { saved.at(name).get_to(field); });
  state.metrics = decode_metrics(saved.at("metrics"));
  state.best_step = store::optional_field<std::int64_t>(saved, "best_step");
  for (const auto& [name, bytes] :
       saved.value("callbacks", std::map<std::string, std::vector<std::uint8_t>>()))
    state.callbacks[name].assign(bytes.begin(), bytes.end());
  return state;
}

void check_last_checkpoint(const Options& tracking, const std::function<void(const Path&)>& check) {
  const std::optional<Path> folder = folder_to_continue(tracking);
  if (!folder) return;
  const store::Experiment experiment(*folder);
  const std::vector<store::StoredCheckpoint> usable = training_checkpoints(experiment);
  try {
    if (!usable.empty()) check(usable.back().shards.front().path);
  } catch (const Error& error) {
    // Damage is for the resume to deal with, by taking an older checkpoint.
    const bool is_refusal =
        error.kind() == ErrorKind::invalid || error.kind() == ErrorKind::newer_format;
    if (is_refusal && is_intact(usable.back())) throw;
  }
}

std::optional<Value> last_fixed_settings(const Options& tracking) {
  const std::optional<Path> folder = folder_to_continue(tracking);
  if (!folder) return std::nullopt;
  const store::Experiment experiment(*folder);
  std::vector<store::StoredCheckpoint> usable = training_checkpoints(experiment);
  for (; !usable.empty(); usable.pop_back()) {
    try {
      const Json saved = store::read_document(usable.back().shards.front().path / state_document);
      return Value::from_json(store::dump(saved.at("fixed_settings")));
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::io) throw;
    }
  }
  return std::nullopt;
}

std::optional<Checkpoint> best_intact_checkpoint(const Run& run) {
  const store::Experiment experiment(run.store() / run.key());
  std::vector<store::StoredCheckpoint> usable = training_checkpoints(experiment);
  while (!store::best_checkpoints(usable).empty()) {
    const store::StoredCheckpoint* const best = store::best_checkpoints(usable).front();
    if (is_intact(*best)) return folders_of(*best);
    usable.erase(usable.begin() + (best - usable.data()));
  }
  return std::nullopt;
}

Checkpoint intact_checkpoint_at(const Run& run, std::int64_t step) {
  const store::Experiment experiment(run.store() / run.key());
  std::optional<Checkpoint> found;
  std::string others;
  for (const store::StoredCheckpoint& one : training_checkpoints(experiment)) {
    if (one.step == step && is_intact(one)) found = folders_of(one);
    if (one.step != step) others += concat(others.empty() ? "; there are " : ", ", one.step);
  }
  if (found) return *found;
  throw Error(ErrorKind::invalid, concat("checkpoint.resume_from is ", step,
                                         ", but no intact checkpoint has that step", others));
}

}  // namespace waypost::trainer
