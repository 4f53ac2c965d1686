#include "store/imports/importer.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "store/hash.hpp"
#include "store/imports/event_file.hpp"
#include "store/imports/likeness.hpp"
#include "store/imports/recognition.hpp"
#include "store/metadata.hpp"
#include "store/recorder.hpp"
#include "store/text.hpp"

namespace waypost::store::imports {
namespace {

class RecordingSink : public LogSink {
 public:
  RecordingSink(Recorder& recorder, std::int64_t start_ms)
      : recorder_(&recorder), time_ms_(start_ms) {}

  void add_row(const Row& row) override {
    time_ms_ = row.time_ms.value_or(time_ms_);
    recorder_->add_numbers(time_ms_, row.metrics, row.position);
    points += row.metrics.size();
    for (const Metric& metric : row.metrics) names.insert(checksum(metric.name));
  }
  void add_params(const Json& map) override {
    recorder_->add_event(time_ms_, "params", params_event(map));
  }

  std::uint64_t points = 0;
  std::set<std::uint64_t> names;

 private:
  Recorder* recorder_;
  std::int64_t time_ms_;
};

std::int64_t modified_ms(const Path& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) throw_system_error("look up", file);
  return status.st_mtim.tv_sec * 1000;
}

/// Runs that open alike take turns.
std::string identity_of(const std::string& opening, int turn) {
  return content_hash(concat("import ", opening, " ", turn));
}

const Attempt* attempt_with(const Experiment& experiment, const std::string& suffix) {
  const auto found = std::ranges::find_if(
      experiment.attempts(), [&](const Attempt& attempt) { return attempt.id.ends_with(suffix); });
  return found == experiment.attempts().end() ? nullptr : &*found;
}

Path folder_with(const Path& file) { return std::filesystem::weakly_canonical(file).parent_path(); }

}  // namespace

const std::vector<std::string>& Importer::keys_beside(const Path& folder) {
  const auto [keys, is_new] = keys_beside_.try_emplace(folder);
  if (!is_new) return keys->second;
  for (const std::string& name : list_folder(folder)) {
    try {
      const Path file = folder / name;
      if (!is_regular_file(file)) continue;
      const auto log = as_event_file(file, File::open_to_read(file).read_at(0, 64));
      const std::string key = log ? identity_of(opening_of(*log).hash, 0) : "";
      if (log && store_->has(key)) keys->second.push_back(key);
    } catch (const std::exception&) {
      continue;  // It was not asked for.
    }
  }
  return keys->second;
}

Importer::Place Importer::place_for(const Log& log, const std::string& opening,
                                    std::int64_t start_ms) {
  const bool shares = log.format == Format::event_file;
  const Path folder = folder_with(log.file);
  for (int turn = 0;; ++turn) {
    const std::string identity = identity_of(opening, turn);
    const std::string suffix = "-t0-" + identity.substr(0, 12);
    std::vector<std::string> homes{identity};
    if (shares) std::ranges::copy(keys_beside(folder), std::back_inserter(homes));
    if (shares && chosen_keys_.contains(folder)) homes.push_back(chosen_keys_[folder]);
    std::erase_if(homes, [&](const std::string& key) { return !store_->has(key); });
    bool is_taken = false;
    for (const std::string& key : homes) {
      Experiment experiment(store_->folder_of(key));
      const Attempt* const attempt = attempt_with(experiment, suffix);
      if (attempt != nullptr && is_same_run(log, experiment, *attempt))
        return {key, attempt->id, attempt->start_ms, Metadata(experiment.history()).name};
      is_taken = is_taken || attempt != nullptr;
    }
    if (is_taken) continue;
    Place place{.key = identity, .attempt = {}, .start_ms = start_ms};
    if (shares && chosen_keys_.contains(folder)) place.key = chosen_keys_[folder];
    std::uint64_t number = 1;
    if (store_->has(place.key)) {
      const Experiment experiment(store_->folder_of(place.key));
      for (const Attempt& attempt : experiment.attempts())
        number = std::max(number, attempt.number + 1);
      place.name = Metadata(experiment.history()).name;
    }
    place.attempt = zero_padded(number, 6) + suffix;
    return place;
  }
}

Converted Importer::convert(const Log& log, const Labels& labels, const ScratchFolder& scratch) {
  const Opening opening = opening_of(log);
  if (opening.hash.empty()) return {.findings = opening.findings};
  const Place place = place_for(log, opening.hash, opening.time_ms.value_or(modified_ms(log.file)));
  Converted converted{.folder = scratch.make(place.key)};
  const AttemptStart start{.launch = place.attempt,
                           .project = labels.project,
                           .source = std::string(name_of(log.format))};
  write_origin(converted.folder, {.token = content_hash("import " + place.key),
                                  .created_ms = place.start_ms,
                                  .creator = start});
  Recorder recorder(converted.folder, place.attempt, start, place.start_ms);
  recorder.add_end(place.start_ms, State::finished);
  recorder.add_event(place.start_ms, "name", {{"name", place.name.value_or(labels.name)}});
  recorder.add_event(place.start_ms, "tags", {{"tags", labels.tags}});
  RecordingSink sink(recorder, place.start_ms);
  converted.findings = log.replay(sink);
  recorder.seal();
  converted.points = sink.points;
  converted.metrics = sink.names.size();
  if (log.format == Format::event_file) chosen_keys_.try_emplace(folder_with(log.file), place.key);
  return converted;
}

}  // namespace waypost::store::imports
