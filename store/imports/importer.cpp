#include "store/imports/importer.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "store/hash.hpp"
#include "store/imports/event_file.hpp"
#include "store/imports/recognition.hpp"
#include "store/metadata.hpp"
#include "store/recorder.hpp"
#include "store/redactor.hpp"
#include "store/text.hpp"

namespace waypost::store::imports {
namespace {

constexpr std::size_t half_key = 16;

class RecordingSink : public LogSink {
 public:
  RecordingSink(Recorder& recorder, const Share& share, std::int64_t start_ms)
      : recorder_(&recorder), share_(&share), time_ms_(start_ms) {}

  void add_row(const Row& row) override {
    // The file may have grown since it was first read.
    if (rows_ == share_->end_row) throw Enough();
    time_ms_ = row.time_ms.value_or(time_ms_);
    if (rows_++ < share_->first_row) return;
    recorder_->add_numbers(time_ms_, row.metrics, row.position);
    points += row.metrics.size();
    for (const Metric& metric : row.metrics) names.insert(checksum(metric.name));
  }

  std::uint64_t points = 0;
  std::set<std::uint64_t> names;

 private:
  Recorder* recorder_;
  const Share* share_;
  std::int64_t time_ms_;
  std::uint64_t rows_ = 0;
};

std::int64_t modified_ms(const Path& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) throw_system_error("look up", file);
  return status.st_mtim.tv_sec * 1000;
}

Path folder_with(const Path& file) { return std::filesystem::weakly_canonical(file).parent_path(); }

/// As a hash, since a path may name a user.
std::string place_of(const Log& log) {
  if (log.mark) return {};
  Path folder = folder_with(log.file);
  if (folder.filename().native().starts_with("checkpoint-")) folder = folder.parent_path();
  return content_hash((folder.filename() / log.file.filename()).native());
}

/// How many of the log's rows the shares hold. Empty if they are of another run.
std::optional<std::uint64_t> rows_held(const Log& log, const LogDigest& digest,
                                       Experiment& experiment, const std::vector<Share>& shares) {
  if (std::ranges::count(shares, digest.whole, &Share::whole) > 0) return digest.rows;
  if (shares.empty() || shares.back().place != place_of(log)) return std::nullopt;
  const Share& last = shares.back();
  const std::uint64_t rows = std::min(digest.rows, last.end_row);
  if (agree_up_to(rows, log, experiment, shares)) return rows;
  const bool is_ours_unended = digest.is_unended && rows == digest.rows;
  const bool is_theirs_unended = last.is_unended && rows == last.end_row;
  if (!(is_ours_unended || is_theirs_unended) || !agree_up_to(rows - 1, log, experiment, shares))
    return std::nullopt;
  return is_theirs_unended ? rows - 1 : rows;
}

/// What the files that began earlier hold.
Json records_before(const Experiment& experiment, std::int64_t start_ms) {
  Json saw = Json::object();
  for (const Attempt& attempt : experiment.attempts()) {
    if (attempt.start_ms <= start_ms && attempt.role == Role::training)
      saw[attempt.id] = attempt.records.last();
  }
  return saw;
}

}  // namespace

struct Importer::Place {
  std::string key;
  std::uint64_t first_row = 0;
  /// Empty for a launch of its own.
  std::string launch{};
  /// The launch whose unfinished last row it replaces.
  std::vector<std::string> after{};
  bool has_it_all = false;
};

Importer::Importer(const Store& store) : store_(&store) {
  for (std::string& key : store.keys()) keys_.insert(std::move(key));
}

std::vector<std::string> Importer::keys_opening_with(const std::string& opening) const {
  const std::string start = opening.substr(0, half_key);
  std::vector<std::string> keys;
  for (auto key = keys_.lower_bound(start); key != keys_.end() && key->starts_with(start); ++key)
    keys.push_back(*key);
  return keys;
}

const std::vector<std::string>& Importer::keys_beside(const Path& folder) {
  const auto [keys, is_new] = keys_beside_.try_emplace(folder);
  for (const std::string& name : is_new ? list_folder(folder) : std::vector<std::string>()) {
    try {
      const Path file = folder / name;
      const auto log = is_regular_file(file)
                           ? as_event_file(file, File::open_to_read(file).read_at(0, 64))
                           : std::nullopt;
      if (log) std::ranges::copy(keys_opening_with(log->mark()), std::back_inserter(keys->second));
    } catch (const std::exception&) {
      continue;  // It was not asked for.
    }
  }
  return keys->second;
}

Importer::Place Importer::place_for(const Log& log, const LogDigest& digest, Chosen chosen) {
  const bool shares_folder = log.format == Format::event_file;
  const Path folder = folder_with(log.file);
  const std::string own_key = digest.opening.substr(0, half_key) + digest.whole.substr(0, half_key);
  if (store_->has(own_key)) return {.key = own_key, .has_it_all = true};
  std::vector<std::string> homes = keys_opening_with(digest.opening);
  if (shares_folder) std::ranges::copy(keys_beside(folder), std::back_inserter(homes));
  if (shares_folder && chosen_keys_.contains(folder)) homes.push_back(chosen_keys_[folder]);
  for (const std::string& key : homes) {
    if (!store_->has(key)) continue;
    Experiment experiment(store_->folder_of(key));
    const std::vector<Share> shares = shares_in(experiment, digest.opening);
    const std::optional<std::uint64_t> held = rows_held(log, digest, experiment, shares);
    if (!held) continue;
    const std::string& launch = experiment.attempts()[shares.back().attempt].start.launch;
    if (*held < shares.back().end_row)
      return {
          .key = key, .first_row = *held, .after = {launch}, .has_it_all = *held == digest.rows};
    return {.key = key, .first_row = *held, .launch = launch, .has_it_all = *held == digest.rows};
  }
  if (shares_folder && chosen_keys_.contains(folder)) return {.key = chosen_keys_[folder]};
  const bool joins_others =
      shares_folder && chosen == Chosen::by_folder && !keys_beside(folder).empty();
  return {.key = joins_others ? keys_beside(folder).front() : own_key};
}

Converted Importer::convert(const Log& log, Chosen chosen, const Labels& labels,
                            const ScratchFolder& scratch) {
  const LogDigest digest(log);
  if (digest.opening.empty()) return {.findings = digest.findings};
  const Place place = place_for(log, digest, chosen);
  Converted converted{.key = place.key, .findings = digest.findings};
  keys_.insert(place.key);
  if (log.format == Format::event_file) chosen_keys_.try_emplace(folder_with(log.file), place.key);
  if (place.has_it_all) return converted;

  std::optional<Experiment> resident;
  if (store_->has(place.key)) resident.emplace(store_->folder_of(place.key));
  std::uint64_t number = 1;
  for (const Attempt& one : resident ? resident->attempts() : std::vector<Attempt>())
    number = std::max(number, one.number + 1);
  const std::string attempt = concat(zero_padded(number, 6), "-t0-", digest.whole.substr(0, 12));
  const AttemptStart start{.launch = place.launch.empty() ? attempt : place.launch,
                           .after = place.after,
                           .project = labels.project,
                           .source = std::string(name_of(log.format))};
  const std::int64_t start_ms = digest.start_ms.value_or(modified_ms(log.file));
  converted.folder = scratch.make(place.key);
  write_origin(converted.folder, resident ? resident->origin()
                                          : Origin{.token = content_hash("import " + place.key),
                                                   .created_ms = start_ms,
                                                   .creator = start});
  Recorder recorder(converted.folder, attempt, start, start_ms);
  if (!resident) recorder.add_event(start_ms, "name", {{"name", labels.name}});
  if (!resident && !labels.tags.empty())
    recorder.add_event(start_ms, "tags", {{"tags", labels.tags}});
  if (!digest.params.empty()) {
    Json event = params_event(digest.params);
    Redactor().clean(event);
    recorder.add_event(start_ms, "params", event);
  }
  if (resident && digest.purged_from > 0 && place.first_row == 0)
    recorder.add_event(
        start_ms, "rewind",
        {{"step", *digest.purged_from - 1}, {"saw", records_before(*resident, start_ms)}});
  const Share share{digest.opening,  digest.whole, place_of(log),
                    place.first_row, digest.rows,  digest.is_unended};
  recorder.add_event(start_ms, "import", share.to_json());
  RecordingSink sink(recorder, share, start_ms);
  replay_until_enough(log, sink);
  recorder.end(start_ms, State::finished);
  converted.points = sink.points;
  converted.metrics = sink.names.size();
  return converted;
}

}  // namespace waypost::store::imports
