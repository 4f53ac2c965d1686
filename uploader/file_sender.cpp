#include "uploader/file_sender.hpp"

#include "store/limits.hpp"
#include "store/text.hpp"
#include "uploader/errand.hpp"
#include "uploader/holdings.hpp"
#include "uploader/multipart.hpp"
#include "uploader/wire.hpp"
#include "uploader/zip.hpp"

namespace waypost::uploader {
namespace {

using store::concat;

/// In pieces, so that the requests in flight are served meanwhile.
Task<> check_hash(const Pass& pass, const OutgoingFile& file) {
  constexpr std::uint64_t piece_bytes = 8 * store::mebibyte;
  const store::Content& content = *file.content;
  store::Hasher hasher;
  for (std::uint64_t offset = 0; offset < content.size(); offset += piece_bytes) {
    if (offset > 0) co_await Pause(pass.network(), Duration(0));
    pass.client.throw_if_halted();
    content.slice(offset, piece_bytes).for_each_block([&](std::string_view block) {
      hasher.add(block);
    });
  }
  if (hasher.digest() != file.digest) store::throw_hash_mismatch(content.file());
}

/// Throws `Error` if it did not get through.
Task<> send_file(const Pass& pass, const OutgoingFile& file) {
  const Terms& terms = pass.protocol.terms();
  const std::string name = store::in_quotes(file.asset.label.name);
  const std::uint64_t bytes_max =
      file.asset.label.type == image_type ? terms.image_bytes_max : terms.asset_bytes_max;
  if (file.digest.bytes > bytes_max) {
    throw Error(ErrorKind::invalid, concat("the file ", name, " is larger than Comet's limit of ",
                                           store::format_bytes(bytes_max)));
  }
  HttpRequest request =
      file.uri.empty() ? pass.protocol.file(file.asset) : pass.protocol.link(file.asset, file.uri);
  request.content = file.content;
  if (!file.content && file.uri.empty()) request.body = pass.experiment.data_of(*file.event);
  // What is carried was checked when its bundle or archive was opened.
  if (file.content && pass.options.carried == nullptr) co_await check_hash(pass, file);
  if (needs_zipping(file.asset.label)) {
    request.body = zipped_patch(file.content ? file.content->read_all() : request.body);
    request.content.reset();
  } else if (goes_in_parts(pass, file)) {
    const bool is_sent = co_await send_in_parts(pass, file);
    if (is_sent) co_return;
  }
  const Answer answer = co_await send_errand(pass, request);
  if (answer.is_accepted() || answer.says_file_exists()) co_return;
  throw Error(ErrorKind::io,
              concat("Comet did not take the file ", name, " (", answer.reason, ")"));
}

Task<> send_each_file(const Pass& pass, std::span<const OutgoingFile>& waiting) {
  while (!waiting.empty()) {
    const OutgoingFile& file = waiting.front();
    waiting = waiting.subspan(1);
    if (pass.refusals.contains(file.item())) continue;
    pass.ledger.check_claim();
    try {
      co_await send_file(pass, file);
    } catch (const Error& error) {
      pass.note_refusal(file.item(), error.what());
      continue;
    }
    pass.ledger.record(file.items_when_acknowledged());
    pass.note_acknowledged({.files = 1, .file_bytes = file.digest.bytes});
  }
}

}  // namespace

Task<> find_delivered_files(const Pass& pass) {
  const std::vector<OutgoingFile> due =
      OutgoingFiles(pass.experiment, pass.state(), pass.options).due(pass.state());
  if (due.empty()) co_return;
  const std::optional<Listing> assets = co_await read_assets(pass.client, pass.protocol);
  for (const OutgoingFile& file : due) {
    if (!assets || !assets->contains(file.asset.label.id)) continue;
    const std::optional<double> bytes = number_field(assets->at(file.asset.label.id), "fileSize");
    if (file.uri.empty() && bytes != static_cast<double>(file.digest.bytes)) continue;
    pass.ledger.record(file.items_when_acknowledged());
    pass.note_progress({.files = 1, .file_bytes = file.digest.bytes});
  }
}

Task<> send_files(const Pass& pass, std::vector<OutgoingFile> files) {
  std::span<const OutgoingFile> waiting = files;
  const Task<> workers =
      run_together(connections_max, [&] { return send_each_file(pass, waiting); });
  co_await workers;
}

}  // namespace waypost::uploader
