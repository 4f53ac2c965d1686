#include "trainer/training_state.hpp"

#include "store/checkpoints.hpp"
#include "store/document.hpp"
#include "store/settings.hpp"
#include "store/store.hpp"
#include "store/text.hpp"

namespace waypost::trainer {
namespace {

using store::concat;
using store::Json;

constexpr const char* state_document = "waypost_state.json";

Json fixed_settings_of(const TrainingArguments& arguments) {
  Json settings = store::parse_json(Value::map(arguments.checkpoint.fixed_settings).json());
  // Scores of two kinds could not say which checkpoint is the best.
  settings["eval.best_metric"] = arguments.eval.best_metric;
  settings["eval.higher_is_better"] = arguments.eval.higher_is_better;
  return settings;
}

[[noreturn]] void refuse_change(const std::string& what) {
  throw Error(ErrorKind::invalid, concat("the experiment's checkpoint was trained with ", what,
                                         "; go back to that, or use another key"));
}

/// `describe` is given the first name whose value differs, and its saved value.
template <typename Describe>
void require_same(const Json& saved, const Json& wanted, Describe describe) {
  // A name that only one side has counts last, since it follows from another change.
  for (const bool needs_both : {true, false}) {
    for (const auto& [name, value] : wanted.items()) {
      if (saved.contains(name) == needs_both && saved.value(name, Json()) != value)
        refuse_change(describe(name, saved.value(name, Json())));
    }
  }
}

}  // namespace

void write_state(const TrainingState& state, const TrainingArguments& arguments,
                 const store::Path& checkpoint) {
  // As text, which keeps NaN and the infinities.
  Json metrics = Json::object();
  for (const auto& [name, value] : state.metrics) metrics[name] = store::format_double(value);
  store::write_synced(
      checkpoint / state_document,
      store::encode_document({{"step", state.step},
                              {"steps", state.steps},
                              {"epoch", state.place.epoch},
                              {"offset", state.place.offset},
                              {"owes_evaluation", state.owes_evaluation},
                              {"is_stopping", state.is_stopping},
                              {"metrics", metrics},
                              {"best_step", state.best_step ? Json(*state.best_step) : Json()},
                              {"best_score", state.best_score},
                              {"evaluations_since_best", state.evaluations_since_best},
                              {"callbacks", state.callbacks},
                              {"fixed_settings", fixed_settings_of(arguments)},
                              {"fixed_contents", arguments.checkpoint.fixed_contents}}));
}

TrainingState read_state(const store::Path& checkpoint, const TrainingArguments& arguments) {
  if (!store::is_present(checkpoint)) {
    throw Error(ErrorKind::not_found,
                concat(checkpoint, " is not there; every rank needs to see the same store"));
  }
  if (!store::is_present(checkpoint / state_document)) {
    throw Error(ErrorKind::invalid,
                "the experiment's checkpoint was not saved by this trainer; use another key");
  }
  const Json saved = store::read_document(checkpoint / state_document);
  require_same(saved.at("fixed_settings"), fixed_settings_of(arguments),
               [](const std::string& name, const Json& value) {
                 return concat(name, "=", store::dump(value));
               });
  require_same(
      saved.at("fixed_contents"), arguments.checkpoint.fixed_contents,
      [](const std::string& name, const Json& /*hash*/) { return "other contents in " + name; });
  TrainingState state{.step = saved.at("step"),
                      .steps = saved.at("steps"),
                      .place = {saved.at("epoch"), saved.at("offset")},
                      .owes_evaluation = saved.at("owes_evaluation"),
                      .is_stopping = saved.at("is_stopping"),
                      .metrics = {},
                      .best_step = store::optional_field<std::int64_t>(saved, "best_step"),
                      .best_score = saved.at("best_score"),
                      .evaluations_since_best = saved.at("evaluations_since_best"),
                      .callbacks = saved.at("callbacks")};
  for (const auto& [name, text] : saved.at("metrics").items())
    state.metrics[name] = store::parse_number<double>(text.get<std::string>()).value();
  return state;
}

void check_last_checkpoint(const Options& tracking,
                           const std::function<void(const store::Path&)>& check) {
  const store::Settings settings;
  const store::Store runs(tracking.store, settings);
  const std::string key =
      tracking.key.empty() ? settings.get("comet", "experiment_key") : tracking.key;
  if (key.empty() || !runs.has(key)) return;
  const store::Experiment experiment(runs.folder_of(key));
  std::vector<store::StoredCheckpoint> usable = store::list_checkpoints(experiment);
  std::erase_if(usable, [](const store::StoredCheckpoint& one) {
    return !one.is_usable() || one.shards.front().attempt->role != Role::training;
  });
  try {
    if (!usable.empty()) check(usable.back().shards.front().path);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid && error.kind() != ErrorKind::newer_format) return;
    try {
      store::verify_checkpoint(usable.back());
    } catch (const Error&) {
      return;  // Damage is for the resume to deal with, by taking an older checkpoint.
    }
    throw;
  }
}

store::Path best_checkpoint_of(const Run& run) {
  const store::Experiment experiment(run.store() / run.key());
  const std::vector<store::StoredCheckpoint> all = store::list_checkpoints(experiment);
  const store::StoredCheckpoint* const best = store::best_checkpoint(all);
  if (best == nullptr) return {};
  store::verify_checkpoint(*best);
  return best->shards.front().path;
}

}  // namespace waypost::trainer
