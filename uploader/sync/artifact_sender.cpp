#include "uploader/sync/artifact_sender.hpp"

#include <set>
#include <utility>

#include "store/index/artifact_catalog.hpp"
#include "uploader/net/poll_backoff.hpp"
#include "uploader/plan/outgoing_artifacts.hpp"
#include "uploader/plan/outgoing_files.hpp"
#include "uploader/sync/file_sender.hpp"

namespace waypost::uploader {
namespace {

using store::ArtifactRecord;

/// Lets one of the experiments that this process uploads side by side deal with a version at a
/// time. All of them run on one thread.
class VersionTurn {
 public:
  explicit VersionTurn(const ArtifactRecord& record) : version_(record.name + record.digest) {}
  VersionTurn(const VersionTurn&) = delete;
  VersionTurn& operator=(const VersionTurn&) = delete;
  ~VersionTurn() {
    if (is_held_) taken().erase(version_);
  }

  bool try_take() { return is_held_ = taken().insert(version_).second; }

 private:
  static std::set<std::string>& taken() {
    thread_local std::set<std::string> versions;
    return versions;
  }

  std::string version_;
  bool is_held_ = false;
};

class ArtifactSender {
 public:
  ArtifactSender(const SyncContext& sync, ArtifactRegistry& registry)
      : sync_(&sync), registry_(&registry) {}

  Task<> deliver(const ArtifactRecord& stored) {
    const std::string key = ledger_key_of(stored);
    if (sync_->refusals.contains("refused " + key)) co_return;
    VersionTurn turn(stored);
    while (!turn.try_take()) {
      co_await Sleep(sync_->network(), std::chrono::milliseconds(100));
      sync_->client.throw_if_aborted();
    }
    sync_->ledger.check_lease();
    const ArtifactRecord record = as_sent(stored);
    const std::string what = "the artifact " + record.label();
    RemoteVersion remote = co_await registry_->find(record);
    const bool is_absent = remote.result.is_accepted() && remote.id.empty();
    try {
      if (remote.result.is_accepted() && stored.action == ArtifactRecord::Action::made) {
        const bool is_done = co_await supply(stored, record, remote);
        if (!is_done) co_return;
      } else if (is_absent && stored.action == ArtifactRecord::Action::aliased) {
        sync_->report.notes.push_back(
            concat(sync_->server.name, " lacks ", what, ", and so its alias"));
      }
    } catch (const Error& error) {
      co_return sync_->report_refusal("refused " + key, error.what());
    }
    if (remote.result.is_accepted() &&
        (!remote.id.empty() || stored.action == ArtifactRecord::Action::used))
      remote.result = co_await registry_->link(record, remote.id);
    if (remote.result.is_accepted()) {
      if (sync_->state().value(key) != "acknowledged") sync_->report_acknowledged({.details = 1});
      sync_->ledger.record({{key, "acknowledged"}});
    } else if (!sync_->defer_if_asked(remote.result)) {
      sync_->record_refusal("refused " + key, remote.result,
                            sync_->describe_refusal(what, remote.result));
    }
  }

 private:
  /// Sends the version unless the server has it, and updates `remote`. Returns false after it has
  /// reported that the version cannot get there whole.
  Task<bool> supply(const ArtifactRecord& stored, const ArtifactRecord& record,
                    RemoteVersion& remote) {
    const std::string what = "the artifact " + record.label();
    if (remote.id.empty()) {
      sync_->ledger.record({{ledger_key_of(stored), ""}});
      const bool may_leave = co_await check_files(stored, what);
      if (!may_leave) co_return false;
      remote = co_await send_version(stored, record);
      if (!remote.result.is_accepted() || !sync_->options.verifies) co_return true;
    }
    // A version that was found is checked too, since it may be one that was found wanting before.
    const std::optional<std::size_t> missing = co_await count_missing_files(stored, record);
    if (sync_->options.verifies) {
      VerifiedCounts& counts = sync_->report.verified;
      std::pair finding("unverifiable", &counts.unverifiable);
      if (missing == 0U) finding = {"equal", &counts.present};
      if (missing > 0U) finding = {"missing", &counts.missing};
      ++*finding.second;
      sync_->report.diagnostics.push_back(
          concat(what, ": ", finding.first, " (", store::pluralize(stored.files, "file"), ")"));
    }
    if (missing.value_or(0) == 0) co_return true;
    // A version that is closed takes no more files.
    sync_->ledger.record({{ledger_key_of(stored), ""}});
    sync_->report.add_failure(concat(sync_->server.name, " lacks ",
                                     store::pluralize(*missing, "file"), " of ", what,
                                     "; delete that version there, and upload again"));
    co_return false;
  }

  /// Compares names and sizes. Returns nothing if either side has no list of the files.
  Task<std::optional<std::size_t>> count_missing_files(const ArtifactRecord& stored,
                                                       const ArtifactRecord& record) {
    const Path folder = sync_->experiment.folder();
    if (!stored.uri.empty() || !store::has_artifact(folder, stored)) co_return std::nullopt;
    const std::vector<store::ManifestEntry> entries = store::artifact_entries(folder, stored);
    for (PollBackoff time(sync_->network(), sync_->options.settle_timeout);;) {
      const bool is_last_poll = time.is_over();
      const std::optional<VersionListing> listed = co_await registry_->list_files(record);
      // The same content may have arrived first as a reference, which has only a link.
      if (!listed || listed->contains(stored.name + ".link.txt") ||
          (listed->size() == 1 && listed->contains(stored.name) &&
           entries.front().relative_path != stored.name)) {
        co_return std::nullopt;
      }
      const auto missing = std::ranges::count_if(entries, [&](const store::ManifestEntry& entry) {
        const auto found = listed->find(entry.relative_path);
        return found == listed->end() ||
               (found->second && std::cmp_not_equal(*found->second, entry.digest.bytes));
      });
      if (missing == 0 || is_last_poll) co_return static_cast<std::size_t>(missing);
      co_await time.pause();
    }
  }

  /// Masks the record, and keeps only the aliases that still mean its version. Experiments are sent
  /// in no order, and an old one must not move an alias back.
  ArtifactRecord as_sent(const ArtifactRecord& stored) {
    ArtifactRecord record = stored;
    record.metadata = sync_->filter.redacted_json(record.metadata);
    record.uri = sync_->filter.redact_text(record.uri);
    record.aliases.erase(store::latest_alias);
    if (record.aliases.empty()) return record;
    if (!catalog_)
      catalog_.emplace(store::Store(sync_->experiment.folder().parent_path(), store::Settings()));
    const store::ArtifactVersion* const version = catalog_->find(record.name, record.digest);
    std::erase_if(record.aliases, [&](const std::string& alias) {
      return version != nullptr && !version->aliases.contains(alias);
    });
    return record;
  }

  /// A version goes whole or not at all, so every file is checked before the first leaves. One that
  /// cannot leave fails this upload, and no later one.
  Task<bool> check_files(const ArtifactRecord& made, const std::string& what) {
    std::string obstacle;
    if (!store::has_artifact(sync_->experiment.folder(), made))
      obstacle = "a bundle has left it out";
    const std::vector<OutgoingFile> files =
        obstacle.empty() ? files_of_version(sync_->experiment, made, "", sync_->options)
                         : std::vector<OutgoingFile>();
    for (const OutgoingFile& file : files) {
      FilteredFile filtered(sync_->filter, sync_->experiment, file);
      if (filtered.file.content && !filtered.is_marked) co_await read_through(*sync_, filtered);
      if (!filtered.is_kept()) continue;
      obstacle = store::describe_kept(filtered.file.asset.label.name);
      break;
    }
    if (obstacle.empty()) co_return true;
    sync_->ledger.record({{ledger_key_of(made), kept_artifact}});
    sync_->report.add_failure(concat(what, " is not sent: ", obstacle));
    co_return false;
  }

  Task<RemoteVersion> send_version(const ArtifactRecord& stored, const ArtifactRecord& record) {
    const std::string open_key = concat("open ", record.name, " ", record.digest);
    RemoteVersion remote{.id = sync_->state().value(open_key)};
    if (remote.id.empty()) {
      remote = co_await registry_->open(record);
      if (!remote.result.is_accepted()) co_return remote;
      sync_->record_durably({{open_key, remote.id}});
    }
    const std::vector<OutgoingFile> files =
        files_of_version(sync_->experiment, stored, remote.id, sync_->options);
    LedgerValues finished{{open_key, ""}};
    for (const OutgoingFile& file : files) finished["artifact " + file.upload_key()] = "";
    const auto send_one = [&](std::size_t index) {
      return send_file(record, files[index], remote);
    };
    co_await for_each_concurrently(files.size(), send_one);
    if (remote.result.is_accepted()) remote = co_await registry_->close(record, remote.id);
    // After a refusal the server may hold a part of a file, so the next try begins afresh.
    if (remote.result.is_final()) sync_->ledger.record(finished);
    co_return remote;
  }

  /// The first failure is kept in `remote`, and then no further file is sent.
  Task<> send_file(const ArtifactRecord& record, const OutgoingFile& file, RemoteVersion& remote) {
    const std::string key = "artifact " + file.upload_key();
    if (!remote.result.is_accepted() || sync_->state().has(key)) co_return;
    sync_->ledger.check_lease();
    FileObserver observer;
    observer.on_part = [&](std::uint64_t /*bytes*/) { sync_->ledger.check_lease(); };
    observer.on_notice = sync_->options.on_notice;
    const FilteredFile filtered(sync_->filter, sync_->experiment, file);
    RequestResult result =
        co_await registry_->send_file(record, remote.id, filtered.file, observer);
    if (!result.is_accepted()) {
      // That an id is taken says nothing against the content, so it is no refusal for good.
      result.blames_run |= result.already_exists;
      remote.result = std::move(result);
      co_return;
    }
    sync_->ledger.record({{key, "acknowledged"}});
    sync_->report.acknowledged += {.files = 1, .file_bytes = file.digest.bytes};
    sync_->report_progress({.files = 1, .file_bytes = file.digest.bytes});
  }

  const SyncContext* sync_;
  ArtifactRegistry* registry_;
  std::optional<store::ArtifactCatalog> catalog_;
};

}  // namespace

Task<> send_artifacts(const SyncContext& sync) {
  OutgoingArtifacts artifacts(sync.experiment, sync.state(), sync.options);
  if (sync.options.verifies) {
    for (const ArtifactRecord& record : store::artifact_records(sync.experiment.history())) {
      if (sync.state().value(ledger_key_of(record)) == "acknowledged")
        artifacts.due.push_back(record);
    }
  }
  ArtifactRegistry* const registry = artifacts.due.empty() ? nullptr : sync.destination.registry();
  if (registry == nullptr) co_return;
  // A version must be there before its aliases and its uses can be.
  std::ranges::stable_sort(artifacts.due, {}, &ArtifactRecord::action);
  ArtifactSender sender(sync, *registry);
  for (const ArtifactRecord& record : artifacts.due) co_await sender.deliver(record);
}

}  // namespace waypost::uploader
