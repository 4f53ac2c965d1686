#include "uploader/sync/file_sender.hpp"

#include <algorithm>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/comet/multipart.hpp"
#include "uploader/comet/read_api.hpp"
#include "uploader/comet/zip.hpp"
#include "uploader/net/poll_backoff.hpp"
#include "uploader/sync/metadata_sender.hpp"

namespace waypost::uploader {
namespace {

using store::concat;

/// Checks the file's hash, and in the same pass searches it for secrets. It reads in pieces, so
/// that the requests in flight are served meanwhile.
Task<> read_through(const SyncContext& pass, GatedFile& gated) {
  constexpr std::uint64_t piece_bytes = 8 * store::mebibyte;
  const store::FileExtents& content = *gated.file.content;
  store::Hasher hasher;
  for (std::uint64_t offset = 0; offset < content.size(); offset += piece_bytes) {
    if (offset > 0) co_await Sleep(pass.network(), Duration(0));
    pass.client.throw_if_halted();
    content.slice(offset, piece_bytes).for_each_block([&](std::string_view block) {
      hasher.add(block);
      if (gated.search) gated.search->add(block);
    });
  }
  if (hasher.digest() != gated.file.digest) store::throw_hash_mismatch(content.file());
}

Task<RequestResult> offer_file(const SyncContext& pass, const OutgoingFile& file) {
  HttpRequest request =
      file.uri.empty() ? pass.protocol.file(file.asset) : pass.protocol.link(file.asset, file.uri);
  request.content = file.content;
  if (!file.content && file.uri.empty()) request.body = file.bytes;
  if (needs_zipping(file.asset.label)) {
    request.body = zipped_patch(file.content ? file.content->read_all() : request.body);
    request.content.reset();
  } else if (goes_in_parts(pass, file)) {
    const std::optional<RequestResult> answer = co_await send_in_parts(pass, file);
    if (answer) co_return *answer;
  }
  RequestResult answer = co_await send_errand(pass, request);
  co_return answer;
}

/// The same file with the start of its id before the ending, as in `preds.1a2b3c4d.json`.
OutgoingFile with_distinct_name(OutgoingFile file) {
  store::FileAttributes& label = file.asset.label;
  const std::string ending = store::Path(label.name).extension();
  label.name.insert(label.name.size() - ending.size(), "." + label.id.substr(0, 8));
  return file;
}

/// One round over the files that are due.
class FileSender {
 public:
  /// With `may_change_ids`, a file whose id is of no use on Comet is left for another round.
  FileSender(const SyncContext& pass, bool may_change_ids)
      : pass_(&pass),
        may_change_ids_(may_change_ids),
        files_(OutgoingFiles(pass.experiment, pass.state(), pass.options).due(pass.state())) {}

  Task<> work() {
    while (next_ < files_.size()) {
      const OutgoingFile& file = files_[next_++];
      if (pass_->refusals.contains(file.item())) continue;
      pass_->ledger.check_claim();
      bool is_stored = false;
      try {
        GatedFile gated(pass_->filter, pass_->experiment, file);
        if (gated.file.content && !gated.is_marked) co_await read_through(*pass_, gated);
        if (gated.is_kept()) {
          keep(gated.file);
          continue;
        }
        is_stored = co_await send(gated.file);
      } catch (const Error& error) {
        pass_->note_refusal(file.item(), error.what());
        continue;
      }
      pass_->ledger.record(is_stored ? file.items_when_acknowledged()
                                     : LedgerValues{{file.spoilt_item(), "yes"}});
      if (is_stored) pass_->note_acknowledged({.files = 1, .file_bytes = file.digest.bytes});
      has_changed_ids_ = has_changed_ids_ || !is_stored;
    }
  }

  [[nodiscard]] bool has_changed_ids() const { return has_changed_ids_; }

 private:
  /// It fails this upload. The ledger then has it as kept here, which fails no later one.
  void keep(const OutgoingFile& file) const {
    pass_->ledger.record({{file.kept_item(), "yes"}});
    pass_->report.add_failure(store::describe_kept(file.asset.label.name));
    pass_->note_progress({.files = 1, .file_bytes = file.digest.bytes});
  }

  /// Returns false if the file needs another id. Throws `Error` if it did not get through.
  Task<bool> send(const OutgoingFile& file) {
    const store::FileAttributes& label = file.asset.label;
    const RemoteRunInfo& terms = pass_->protocol.terms();
    const std::string name = store::in_quotes(label.name);
    const std::uint64_t bytes_max =
        label.type == image_type ? terms.image_bytes_max : terms.asset_bytes_max;
    if (file.digest.bytes > bytes_max) {
      throw Error(ErrorKind::invalid, concat("the file ", name, " is larger than Comet's limit of ",
                                             store::format_bytes(bytes_max)));
    }
    RequestResult answer = co_await offer(file);
    // The git patch has no name or id of its own to change.
    const bool can_differ = label.type != git_patch_type;
    if (answer.says_file_exists() && can_differ && !is_id_listed(file)) {
      const OutgoingFile renamed = with_distinct_name(file);
      answer = co_await offer(renamed);
      if (answer.is_accepted()) note_new_name(file, renamed);
    }
    if (answer.is_accepted()) co_return true;
    if (answer.says_file_exists() && can_differ && assets_ && may_change_ids_) co_return false;
    throw Error(ErrorKind::io,
                concat("Comet did not take the file ", name, " (", answer.reason, ")"));
  }

  /// A refusal as immutable counts as acceptance if the list shows that an earlier try arrived.
  Task<RequestResult> offer(const OutgoingFile& file) {
    RequestResult answer = co_await offer_file(*pass_, file);
    if (!answer.says_file_exists()) co_return answer;
    // The list may lag, so it is read until it explains the refusal.
    for (PollBackoff time(pass_->network(), pass_->options.settle_timeout); !is_explained(file);) {
      const bool is_last_look = time.is_over();
      std::optional<Listing> assets = co_await read_assets(pass_->client, pass_->protocol);
      assets_ = std::move(assets);
      if (is_last_look || is_explained(file)) break;
      co_await time.pause();
    }
    if (assets_ && is_listed_whole(*assets_, file))
      answer = {.outcome = RequestResult::Outcome::accepted};
    co_return answer;
  }

  [[nodiscard]] bool is_id_listed(const OutgoingFile& file) const {
    return assets_ && assets_->contains(file.asset.label.id);
  }

  [[nodiscard]] bool is_explained(const OutgoingFile& file) const {
    return is_id_listed(file) ||
           (assets_ && std::ranges::any_of(*assets_, [&](const auto& listed) {
              return text_field(listed.second, "fileName") == file.asset.label.name;
            }));
  }

  void note_new_name(const OutgoingFile& file, const OutgoingFile& renamed) const {
    const std::string& name = file.asset.label.name;
    // The refusal may have been about the id, of a first try that the list did not show yet.
    if (is_id_listed(file) && text_field(assets_->at(file.asset.label.id), "fileName") == name)
      return;
    pass_->report.notes.push_back(concat("Comet has another file named ", store::in_quotes(name),
                                         ", so this one went as ",
                                         store::in_quotes(renamed.asset.label.name)));
  }

  const SyncContext* pass_;
  bool may_change_ids_;
  std::vector<OutgoingFile> files_;
  std::size_t next_ = 0;
  bool has_changed_ids_ = false;
  /// As last read. It is kept, so that many files of one name do not each need the whole list.
  std::optional<Listing> assets_;
};

}  // namespace

Task<> find_delivered_files(const SyncContext& pass) {
  const std::vector<OutgoingFile> due =
      OutgoingFiles(pass.experiment, pass.state(), pass.options).due(pass.state());
  if (due.empty()) co_return;
  const std::optional<Listing> assets = co_await read_assets(pass.client, pass.protocol);
  for (const OutgoingFile& file : due) {
    if (!assets || !is_listed_whole(*assets, file)) continue;
    pass.ledger.record(file.items_when_acknowledged());
    pass.note_progress({.files = 1, .file_bytes = file.digest.bytes});
  }
}

Task<> send_files(const SyncContext& pass) {
  for (const bool may_change_ids : {true, false}) {
    FileSender sender(pass, may_change_ids);
    const Task<> workers = run_together(connections_max, [&] { return sender.work(); });
    co_await workers;
    if (!sender.has_changed_ids()) break;
  }
}

}  // namespace waypost::uploader
