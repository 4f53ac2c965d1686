#include "uploader/sync/file_sender.hpp"

#include <algorithm>
#include <set>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/base/utf8.hpp"
#include "uploader/net/poll_backoff.hpp"
#include "uploader/plan/outgoing_files.hpp"

namespace waypost::uploader {

Task<> read_through(const SyncContext& sync, FilteredFile& filtered) {
  constexpr std::uint64_t slice_bytes = 8 * store::mebibyte;
  const store::FileExtents& content = *filtered.file.content;
  store::Hasher hasher;
  for (std::uint64_t offset = 0; offset < content.size(); offset += slice_bytes) {
    if (offset > 0) co_await Sleep(sync.network(), Duration(0));
    sync.client.throw_if_aborted();
    content.slice(offset, slice_bytes).for_each_block([&](std::string_view block) {
      hasher.add(block);
      if (filtered.search) filtered.search->add(block);
    });
  }
  if (hasher.digest() != filtered.file.digest) store::throw_hash_mismatch(content.file());
}

namespace {

Task<RequestResult> offer_file(const SyncContext& sync, const OutgoingFile& file) {
  std::uint64_t part_bytes = 0;
  FileObserver observer;
  observer.on_part = [&](std::uint64_t bytes) {
    part_bytes += bytes;
    sync.report_progress({.file_bytes = bytes});
    sync.ledger.check_lease();
  };
  observer.on_notice = [&](const std::string& line) {
    sync.options.on_notice(sync.report.label + ": " + line);
  };
  RequestResult result = co_await sync.destination.send_file(file, observer);
  // The file's acknowledgement counts these bytes as done again, so the total grows to match.
  sync.options.on_progress({.file_bytes = part_bytes}, {});
  co_return result;
}

/// Puts the start of the file's id before its extension, as in `preds.1a2b3c4d.json`.
OutgoingFile with_distinct_name(OutgoingFile file) {
  store::FileAttributes& label = file.asset.label;
  const std::string extension = Path(label.name).extension();
  label.name.insert(label.name.size() - extension.size(), "." + label.id.substr(0, 8));
  return file;
}

/// Cuts a name that is too long for the server. It keeps its extension, and gets a hash so that two
/// names do not become one.
OutgoingFile with_fitting_name(OutgoingFile file, const RemoteRunInfo& info) {
  constexpr std::size_t extension_max = 10;
  std::string& name = file.asset.label.name;
  const std::optional<std::size_t> length_max =
      file.asset.label.type == image_type ? info.image_name_max : info.file_name_max;
  const auto starts_character = [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; };
  if (!length_max ||
      std::cmp_less_equal(std::ranges::count_if(name, starts_character), *length_max))
    return file;
  const std::string extension = Path(name).extension();
  const std::string end = concat(".", store::content_hash(name).substr(0, 8),
                                 extension.size() <= extension_max ? extension : "");
  const std::size_t room = *length_max - std::min(*length_max, end.size());
  name = room < 4 ? end.substr(1, *length_max) : concat(store::split_utf8(name, room).front(), end);
  return file;
}

std::uint64_t bytes_max_of(const OutgoingFile& file, const RemoteRunInfo& info) {
  const std::string& type = file.asset.label.type;
  if (type == "video") return info.video_bytes_max.value_or(info.file_bytes_max);
  return type == image_type ? info.image_bytes_max : info.file_bytes_max;
}

/// One round over the files that are due.
class FileSender {
 public:
  /// With `may_change_ids`, a file whose id is taken by other bytes is left for another round.
  FileSender(const SyncContext& sync, bool may_change_ids)
      : sync_(&sync), may_change_ids_(may_change_ids) {}

  Task<> deliver(const OutgoingFile& file) {
    if (sync_->refusals.contains(refusal_key(file)) ||
        deferred_types_.contains(file.asset.label.type)) {
      co_return;
    }
    if (is_refused(file, sync_->state()))
      co_return sync_->report_progress({.files = 1, .file_bytes = file.digest.bytes});
    sync_->ledger.check_lease();
    RequestResult result;
    std::string name;
    try {
      FilteredFile filtered(sync_->filter, sync_->experiment, file);
      name = "the file " + store::in_quotes(filtered.file.asset.label.name);
      const std::uint64_t bytes_max = bytes_max_of(file, sync_->destination.info());
      if (file.digest.bytes > bytes_max) {
        co_return sync_->record_refusal(refusal_key(file), {.has_reached_limit = true},
                                        concat(name, " is larger than ", sync_->server.name,
                                               "'s limit of ", store::format_bytes(bytes_max)));
      }
      if (filtered.file.content && !filtered.is_marked) co_await read_through(*sync_, filtered);
      if (filtered.is_kept()) co_return keep(filtered.file);
      result = co_await send(filtered.file);
    } catch (const Error& error) {
      co_return sync_->report_refusal(refusal_key(file), error.what());
    }
    record_outcome(file, name, result);
  }

  [[nodiscard]] bool has_changed_ids() const { return has_changed_ids_; }

 private:
  /// A file with a secret fails this upload. The ledger then has it as kept, which fails no later
  /// one.
  void keep(const OutgoingFile& file) const {
    sync_->ledger.record({{file.kept_key(), "yes"}});
    sync_->report.add_failure(store::describe_kept(file.asset.label.name));
    sync_->report_progress({.files = 1, .file_bytes = file.digest.bytes});
  }

  void record_outcome(const OutgoingFile& file, const std::string& name,
                      const RequestResult& result) {
    if (result.is_accepted()) {
      sync_->ledger.record(values_when_acknowledged(file));
      sync_->report_acknowledged({.files = 1, .file_bytes = file.digest.bytes});
    } else if (sync_->defer_if_asked(result)) {
      deferred_types_.insert(file.asset.label.type);
    } else if (result.has_reached_limit) {
      sync_->record_refusal(
          type_refusal_key(file), result,
          concat(sync_->server.name, " takes no more files like ", name, " (", result.reason, ")"));
    } else if (!result.already_exists) {
      sync_->record_refusal(refusal_key(file), result, sync_->describe_refusal(name, result));
    } else if (can_differ(file) && listed_ && may_change_ids_) {
      sync_->ledger.record({{file.corrupt_upload_key(), "yes"}});
      has_changed_ids_ = true;
    } else {
      sync_->report_refusal(refusal_key(file), sync_->describe_refusal(name, result));
    }
  }

  /// Whether the file has a name and an id on the server, and so could have others.
  [[nodiscard]] bool can_differ(const OutgoingFile& file) const {
    return file.asset.label.type != store::git_patch_type || !sync_->server.keeps_patch_apart;
  }

  Task<RequestResult> send(const OutgoingFile& whole) {
    const RemoteRunInfo& info = sync_->destination.info();
    const OutgoingFile file = can_differ(whole) ? with_fitting_name(whole, info) : whole;
    RequestResult result = co_await offer(file);
    if (result.already_exists && can_differ(file) && !is_id_listed(file)) {
      const OutgoingFile renamed = with_fitting_name(with_distinct_name(whole), info);
      result = co_await offer(renamed);
      if (result.is_accepted()) report_new_name(file, renamed);
    } else if (result.is_accepted() && file.asset.label.name != whole.asset.label.name) {
      sync_->report.notes.push_back(concat(
          "the name ", store::in_quotes(whole.asset.label.name), " is too long for ",
          sync_->server.name, ", so the file went as ", store::in_quotes(file.asset.label.name)));
    }
    co_return result;
  }

  /// "Already exists" counts as acceptance if the server's list shows that an earlier try arrived.
  Task<RequestResult> offer(const OutgoingFile& file) {
    RequestResult result = co_await offer_file(*sync_, file);
    if (!result.already_exists) co_return result;
    // The list may lag, so it is read until it explains the refusal.
    for (PollBackoff time(sync_->network(), sync_->options.settle_timeout); !is_explained(file);) {
      const bool is_last_poll = time.is_over();
      std::optional<RemoteFiles> listed = co_await list_files(*sync_, std::span(&file, 1));
      listed_ = std::move(listed);
      if (is_last_poll || is_explained(file)) break;
      co_await time.pause();
    }
    if (listed_ && is_listed_whole(*listed_, file))
      result = {.outcome = RequestResult::Outcome::accepted};
    co_return result;
  }

  [[nodiscard]] bool is_id_listed(const OutgoingFile& file) const {
    return listed_ && listed_->contains(file.asset.label.id);
  }

  [[nodiscard]] bool is_explained(const OutgoingFile& file) const {
    const store::FileAttributes& label = file.asset.label;
    const auto has_its_name = [&](const auto& listed) { return listed.second.name == label.name; };
    // Files that the server joins are meant to share a name.
    const bool may_share_name = !label.type.empty() && label.type == sync_->server.joined_type;
    return is_id_listed(file) ||
           (listed_ && !may_share_name && std::ranges::any_of(*listed_, has_its_name));
  }

  void report_new_name(const OutgoingFile& file, const OutgoingFile& renamed) const {
    const std::string& name = file.asset.label.name;
    // The refusal may have been about the id, of a first try that the list did not show yet.
    if (is_id_listed(file) && listed_->at(file.asset.label.id).name == name) return;
    sync_->report.notes.push_back(concat(sync_->server.name, " has another file named ",
                                         store::in_quotes(name), ", so this one went as ",
                                         store::in_quotes(renamed.asset.label.name)));
  }

  const SyncContext* sync_;
  bool may_change_ids_;
  bool has_changed_ids_ = false;
  /// The types for which the server has asked for a wait. Their other files are not even read.
  std::set<std::string> deferred_types_;
  /// The server's list as it was last read, so that many files of one name do not each need a read.
  std::optional<RemoteFiles> listed_;
};

std::vector<OutgoingFile> due_files(const SyncContext& sync) {
  return OutgoingFiles(sync.experiment, sync.state(), sync.options).due(sync.state());
}

}  // namespace

Task<std::optional<RemoteFiles>> list_files(const SyncContext& sync,
                                            std::span<const OutgoingFile> sought) {
  std::optional<RemoteFiles> listed = co_await sync.destination.read_files();
  if (listed) co_await sync.destination.find_joined(sought, *listed);
  co_return listed;
}

Task<> find_delivered_files(const SyncContext& sync) {
  const std::vector<OutgoingFile> due = due_files(sync);
  if (due.empty()) co_return;
  const std::optional<RemoteFiles> listed = co_await list_files(sync, due);
  for (const OutgoingFile& file : due) {
    if (!listed || !is_listed_whole(*listed, file)) continue;
    sync.ledger.record(values_when_acknowledged(file));
    sync.report_progress({.files = 1, .file_bytes = file.digest.bytes});
  }
}

Task<> send_files(const SyncContext& sync) {
  for (const bool may_change_ids : {true, false}) {
    FileSender sender(sync, may_change_ids);
    const std::vector<OutgoingFile> due = due_files(sync);
    const auto deliver = [&](std::size_t index) { return sender.deliver(due[index]); };
    co_await for_each_concurrently(due.size(), deliver);
    if (!sender.has_changed_ids()) break;
  }
}

}  // namespace waypost::uploader
