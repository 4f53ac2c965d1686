#include "trainer/earlier_training.hpp"

#include "store/checkpoints.hpp"
#include "store/document.hpp"
#include "store/metadata.hpp"
#include "store/settings.hpp"
#include "store/store.hpp"
#include "store/text.hpp"

namespace waypost::trainer {
namespace {

using store::concat;

constexpr const char* shape_document = "shape.json";

store::Json shape_of(const Config& config, const Corpus& corpus) {
  return {{"model.layers", config.model.layers},
          {"model.heads", config.model.heads},
          {"model.width", config.model.width},
          {"model.context", config.model.context},
          {"alphabet", corpus.alphabet()}};
}

}  // namespace

void save_shape(const store::Path& checkpoint, const Config& config, const Corpus& corpus) {
  store::write_synced(checkpoint / shape_document,
                      store::encode_document(shape_of(config, corpus)));
}

void require_same_shape(const store::Path& checkpoint, const Config& config, const Corpus& corpus) {
  const store::Json saved = store::read_document(checkpoint / shape_document);
  const store::Json wanted = shape_of(config, corpus);
  for (const auto& [name, value] : wanted.items()) {
    if (saved.at(name) == value) continue;
    throw Error(ErrorKind::invalid,
                concat("the experiment's checkpoint was trained ",
                       name == "alphabet" ? "on a text with other characters"
                                          : concat("with ", name, "=", store::dump(saved.at(name))),
                       "; go back to that, or use another key"));
  }
}

void refuse_other_shape_early(const Config& config, const Corpus& corpus) {
  const store::Store runs({}, store::Settings());
  if (config.tracking.key.empty() || !runs.has(config.tracking.key)) return;
  const store::Experiment experiment(runs.folder_of(config.tracking.key));
  std::vector<store::StoredCheckpoint> usable = store::list_checkpoints(experiment);
  std::erase_if(usable, [](const store::StoredCheckpoint& one) { return !one.is_usable(); });
  try {
    if (!usable.empty()) require_same_shape(usable.back().shards.front().path, config, corpus);
  } catch (const Error& error) {
    // Damage is for the resume to deal with, by taking an older checkpoint.
    if (error.kind() == ErrorKind::invalid) throw;
  }
}

std::vector<std::string> changed_settings(const store::Path& experiment, const Config& config) {
  const store::Metadata stored(store::Experiment(experiment).history());
  const store::Json given = store::params_event(store::parse_json(config.parameters.json()));
  std::vector<std::string> changes;
  for (const store::Json& entry : given.at("values")) {
    const auto earlier = stored.parameters.find(entry.at("name"));
    if (earlier == stored.parameters.end() || earlier->second.back().value == entry.at("value"))
      continue;
    changes.push_back(
        store::describe_change(earlier->first, earlier->second.back().value, entry.at("value")));
  }
  return changes;
}

}  // namespace waypost::trainer
