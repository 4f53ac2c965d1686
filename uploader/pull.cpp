#include "uploader/pull.hpp"

#include <algorithm>
#include <set>

#include "store/clock.hpp"
#include "store/limits.hpp"
#include "store/manifest.hpp"
#include "store/merging.hpp"
#include "store/naming.hpp"
#include "store/recorder.hpp"
#include "store/scratch.hpp"
#include "store/text.hpp"
#include "store/text_points.hpp"
#include "uploader/download.hpp"
#include "uploader/handshake.hpp"
#include "uploader/outgoing_files.hpp"
#include "uploader/pulled_receipt.hpp"
#include "uploader/shown_points.hpp"
#include "uploader/wire.hpp"

namespace waypost::uploader {
namespace {

using store::concat;
using store::Json;
using store::Path;
using store::SeriesKey;

/// Comet gives every value back as text.
Json value_in(const Json& entry) {
  const Json& value = field_of(entry, "valueCurrent");
  try {
    return value.is_string() ? store::parse_json(value.get<std::string>()) : value;
  } catch (const Error&) {
    return value;
  }
}

class Puller {
 public:
  Puller(Client& client, const std::string& key, const store::Store& store, Json about)
      : client_(&client),
        protocol_(client.destination(), key),
        store_(&store),
        about_(std::move(about)),
        scratch_(store.root()),
        folder_(scratch_.make(key)) {
    if (!store.has(key)) return;
    const store::Experiment& resident = resident_.emplace(store.folder_of(key));
    ledger_ = read_ledger(resident, client.destination().id);
    for (const Detail& detail : details_of(resident)) details_.emplace(detail.id(), detail);
    for (const auto& [series, pieces] : resident.history().series) {
      series_.emplace(std::pair(metric_name_of(series), series.context), series);
    }
  }

  Task<Pulled> run() {
    const Listing others = co_await require("log-other");
    marker_ = Marker::among(others);
    begin_launch();
    add_others(others);
    const Listing parameters = co_await require("parameters");
    add_parameters(parameters);
    co_await add_tags();
    const Listing summary = co_await require("metrics/summary");
    for (const auto& [name, entry] : summary) unread_.insert(name);
    const Task<> readers = run_together(connections_max, [this] { return add_each_metric(); });
    co_await readers;
    const std::optional<Listing> assets = co_await read_assets(*client_, protocol_);
    if (!assets) throw Error(ErrorKind::io, "Comet would not list the experiment's files");
    co_await add_checkpoint(*assets);
    co_await add_files(*assets);
    if (!resident_ || !result_.amount.is_empty()) commit();
    co_return result_;
  }

 private:
  Task<Listing> require(std::string what) {
    std::optional<Listing> listing = co_await read_values(*client_, protocol_, what);
    if (!listing)
      throw Error(ErrorKind::io, concat("Comet would not give the experiment's ", what));
    co_return std::move(*listing);
  }

  void begin_launch() {
    start_ms_ = time_field(about_, "startTimeMillis", 0);
    last_seen_ms_ =
        std::max({start_ms_, marker_.newest_ms, time_field(about_, "endTimeMillis", 0)});
    start_ = {.launch = "pulled-" + store::random_hex(12),
              .project = text_field(about_, "projectName"),
              .workspace = text_field(about_, "workspaceName"),
              .source = "Comet"};
    if (!resident_) return;
    for (const store::Attempt& attempt : resident_->attempts())
      number_ = std::max(number_, attempt.number + 1);
    // If training has gone on here since, what is here stays the later launch.
    if (resident_->last_seen_ms() <= last_seen_ms_)
      start_.after = store::newest_launches(resident_->attempts());
  }

  store::Recorder& recorder(int rank) {
    if (const auto found = recorders_.find(rank); found != recorders_.end()) return found->second;
    const std::string attempt = store::new_attempt_id({.number = number_, .rank = rank});
    return recorders_.try_emplace(rank, folder_, attempt, start_, start_ms_).first->second;
  }

  /// Comet's value counts, unless the store has the same, or one of its own that is unsent.
  [[nodiscard]] bool is_news(const Detail& theirs, const Json& entry) const {
    const auto ours = details_.find(theirs.id());
    if (ours == details_.end()) return store::is_name(theirs.name);
    const Detail& detail = ours->second;
    const Json value = detail.kind == Detail::Kind::parameter ? detail.value.at("parameterValue")
                                                              : wire_value(detail.value, false);
    return value != value_in(entry) && value != field_of(entry, "valueCurrent") &&
           ledger_.item(detail.id()) == detail.fingerprint();
  }

  void add_detail(std::string_view kind, const Json& body) {
    recorder(0).add_event(start_ms_, kind, body);
    ++result_.amount.details;
  }

  void add_others(const Listing& others) {
    for (const auto& [name, entry] : others) {
      const bool is_bookkeeping =
          name == marker_name || name == overlap_name || name == "offline_experiment";
      if (is_bookkeeping || !is_news({.name = name}, entry)) continue;
      if (name == "Name") {
        add_detail("name", {{"name", text_field(entry, "valueCurrent")}});
      } else {
        add_detail("other", {{"name", name}, {"value", value_in(entry)}});
      }
    }
  }

  void add_parameters(const Listing& parameters) {
    for (const auto& [name, entry] : parameters) {
      if (!is_news({.kind = Detail::Kind::parameter, .name = name}, entry)) continue;
      add_detail(
          "params",
          {{"values", Json::array({parameter_from_wire(name, value_in(entry), Json::object())})}});
    }
  }

  Task<> add_tags() {
    const HttpRequest request = protocol_.read("tags");
    const Answer answer = co_await client_->call(request);
    if (!answer.is_accepted())
      throw Error(ErrorKind::io, concat("Comet would not give the tags (", answer.reason, ")"));
    const std::set<std::string> known =
        resident_ ? store::Metadata(resident_->history()).tags : std::set<std::string>();
    Json tags = Json::array();
    for (const Json& tag : field_of(answer.body, "tags")) {
      if (tag.is_string() && !known.contains(tag)) tags.push_back(tag);
    }
    if (!tags.empty()) add_detail("tags", {{"tags", tags}});
  }

  [[nodiscard]] SeriesKey series_named(const std::string& name, const std::string& context) const {
    if (const auto ours = series_.find({name, context}); ours != series_.end()) return ours->second;
    const std::size_t slash = name.find('/');
    if (!marker_.text.empty() && name.starts_with("rank") && slash < name.size() - 1) {
      const int rank = store::parse_number<int>(name.substr(4, slash - 4)).value_or(0);
      const SeriesKey series{name.substr(slash + 1), context, rank};
      if (rank > 0 && rank <= store::rank_max && metric_name_of(series) == name) return series;
    }
    return {name, context};
  }

  void add_series(const SeriesKey& series, ShownPoints& shown) {
    if (resident_) {
      resident_->for_each_point(
          series, [&](const store::Point& point) { shown.take({&point, 1}, *resident_); });
    }
    std::vector<ShownPoints::Entry> entries = shown.entries();
    std::ranges::stable_sort(entries, {}, &ShownPoints::Entry::time_ms);
    for (const ShownPoints::Entry& entry : entries) {
      if (entry.match != ShownPoints::Entry::Match::none) continue;
      Position position{.epoch = entry.epoch, .context = series.context};
      if (entry.step && std::abs(*entry.step) < 0x1p63)
        position.step = static_cast<std::int64_t>(*entry.step);
      if (entry.value) {
        recorder(series.rank).add_number(entry.time_ms, series.name, *entry.value, position);
      } else {
        recorder(series.rank)
            .add_event(entry.time_ms, "text", store::text_event(series.name, entry.text, position));
      }
      last_seen_ms_ = std::max(last_seen_ms_, entry.time_ms);
      ++result_.amount.points;
    }
  }

  Task<> add_each_metric() {
    while (!unread_.empty()) {
      const std::string name = std::move(unread_.extract(unread_.begin()).value());
      if (!read_.insert(name).second) continue;
      const HttpRequest request = protocol_.read_metric(name);
      const Answer answer = co_await client_->call(request);
      if (!answer.is_accepted() && !answer.says_absent()) {
        throw Error(ErrorKind::io, concat("Comet would not give the metric ",
                                          store::in_quotes(name), " (", answer.reason, ")"));
      }
      add_metric(name, answer);
    }
  }

  void add_metric(const std::string& name, const Answer& answer) {
    const Json& entries = field_of(answer.body, "metrics");
    // The summary may have put a context before the name.
    const std::size_t underscore = name.find('_');
    if (entries.empty() && underscore < name.size() - 1)
      unread_.insert(name.substr(underscore + 1));
    if (entries.size() >= client_->destination().quotas.points_kept) {
      result_.remarks.push_back(concat("Comet shows ", store::count_of(entries.size(), "point"),
                                       " of ", store::in_quotes(name),
                                       ", and has thinned out any more"));
    }
    std::set<std::string> contexts;
    for (const Json& entry : entries) contexts.insert(text_field(entry, "runContext"));
    for (const std::string& context : contexts) {
      ShownPoints shown;
      shown.add(answer, context, false);
      add_series(series_named(name, context), shown);
    }
  }

  [[nodiscard]] bool has_already(const RemoteCheckpoint& remote) const {
    if (!resident_) return false;
    return std::ranges::any_of(
        store::list_checkpoints(*resident_), [&](const store::StoredCheckpoint& ours) {
          return ours.is_usable() &&
                 (remote.saved_ms == 0 ? ours.step >= remote.step
                                       : ours.shards.front().time_ms >= remote.saved_ms);
        });
  }

  Task<> download_each(std::span<const RemoteFile>& waiting, const std::map<int, Path>& folders) {
    while (!waiting.empty()) {
      const RemoteFile file = waiting.front();
      waiting = waiting.subspan(1);
      co_await download(*client_, protocol_, file, store::inside(folders.at(file.rank), file.path));
      result_.amount += {.files = 1, .file_bytes = file.bytes};
    }
  }

  Task<> add_checkpoint(const Listing& assets) {
    const std::optional<RemoteCheckpoint> remote = last_checkpoint(assets, result_.remarks);
    if (!remote)
      result_.remarks.emplace_back(
          "Comet has no whole checkpoint of it, so training would start over");
    if (!remote || has_already(*remote)) co_return;
    std::map<int, Path> folders;
    for (const RemoteFile& file : remote->files) {
      folders[file.rank] = folder_ / store::checkpoints_folder /
                           concat(recorder(file.rank).attempt(), ".step", remote->step, ".pulled");
    }
    std::span<const RemoteFile> waiting = remote->files;
    const Task<> workers =
        run_together(connections_max, [&] { return download_each(waiting, folders); });
    co_await workers;
    for (const auto& [rank, folder] : folders) {
      const store::NewManifest manifest = store::describe_and_sync(folder);
      store::write_synced(folder / store::manifest_name, manifest.document);
      recorder(rank).add_event(
          std::max(remote->saved_ms, start_ms_), "checkpoint",
          store::encode_shard({.folder = folder.filename(),
                               .step = remote->step,
                               .shard_count = static_cast<int>(folders.size()),
                               .manifest_hash = store::content_hash(manifest.document),
                               .bytes = manifest.bytes,
                               .score = remote->score,
                               .higher_is_better = remote->higher_is_better}));
    }
    result_.checkpoint_step = remote->step;
  }

  Task<> add_files(const Listing& assets) {
    constexpr std::uint64_t file_bytes_max = 16 * store::mebibyte;
    std::set<std::string> known;
    if (resident_) {
      for (const OutgoingFile& file : OutgoingFiles(*resident_, ledger_, {}).all)
        known.insert(file.asset.label.id);
    }
    std::size_t left_there = 0;
    for (const auto& listed : assets) {
      const Json& asset = listed.second;
      const RemoteFile file = remote_file(asset);
      const std::string type = text_field(asset, "type");
      if (known.contains(file.id) || type == "model-element") continue;
      const bool is_plain = (type.empty() || type == "asset" || type == "unknown") &&
                            field_of(asset, "remote") != true;
      if (!is_plain || file.bytes > file_bytes_max || !store::is_name(file.path)) {
        ++left_there;
        continue;
      }
      const Path copy = scratch_.path() / store::random_hex(12);
      co_await download(*client_, protocol_, file, copy);
      const store::FileLabel label{
          .name = file.path, .step = integer_field(asset, "step"), .id = file.id};
      const store::FileEvent event = store::take_file(
          folder_, recorder(0).attempt(), label,
          [&](const store::BlockSink& take) { store::for_each_block(copy, take); });
      recorder(0).add_event(start_ms_, "file", event.body, event.data);
      result_.amount += {.files = 1, .file_bytes = file.bytes};
    }
    if (left_there > 0) {
      result_.remarks.push_back(
          concat("only plain files of up to 16 MiB are fetched, which leaves ",
                 store::count_of(left_there, "asset"), " on Comet"));
    }
  }

  void commit() {
    const std::string key = folder_.filename();
    const bool is_running = field_of(about_, "running") == true;
    State state = field_of(about_, "hasCrashed") == true ? State::failed : State::finished;
    if (is_running) {
      state = State::preempted;
      result_.remarks.emplace_back("Comet shows it as running, so there may be more to pull later");
    }
    recorder(0);
    std::vector<std::string> attempts;
    for (auto& [rank, one] : recorders_) {
      one.end(last_seen_ms_, state, is_running ? "it was still running when it was pulled" : "");
      attempts.push_back(one.attempt());
    }
    const store::Origin origin{
        .token = marker_.text.empty() ? store::random_hex(32) : marker_.token,
        .created_ms = start_ms_,
        .mode = Mode::get,
        .creator = start_};
    store::write_origin(folder_, resident_ ? resident_->origin() : origin);
    PulledReceipt receipt(resident_ ? &*resident_ : nullptr, ledger_, client_->destination());
    store::merge_parcel(store::parcel_of(folder_), store_->root(), store::Bulk::copied);
    receipt.leave_in(store_->folder_of(key), attempts, marker_);
  }

  Client* client_;
  Protocol protocol_;
  const store::Store* store_;
  /// Comet's metadata.
  Json about_;
  store::ScratchFolder scratch_;
  Path folder_;
  Marker marker_;
  Pulled result_;

  /// What the store has already: its details by id, and its series by their names on Comet.
  std::optional<store::Experiment> resident_;
  LedgerState ledger_;
  std::map<std::string, Detail> details_;
  std::map<std::pair<std::string, std::string>, SeriesKey> series_;

  /// What comes is one launch, with an attempt for each rank.
  store::AttemptStart start_;
  std::uint64_t number_ = 1;
  std::int64_t start_ms_ = 0;
  std::int64_t last_seen_ms_ = 0;
  std::map<int, store::Recorder> recorders_;
  std::set<std::string> unread_;
  std::set<std::string> read_;
};

}  // namespace

Task<Pulled> pull(Client& client, std::string key, const store::Store& store) {
  const HttpRequest request = Protocol(client.destination(), key).read("metadata");
  const Answer answer = co_await client.call(request);
  if (!answer.is_accepted()) {
    throw Error(ErrorKind::not_found,
                concat(client.destination().origin, " has no experiment ", key,
                       " that this API key may read (", answer.reason, "); check the key"));
  }
  store.create();
  Puller puller(client, key, store, answer.body);
  Pulled pulled = co_await puller.run();
  co_return pulled;
}

}  // namespace waypost::uploader
