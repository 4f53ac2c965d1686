#include "uploader/comet/multipart.hpp"

#include <algorithm>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/comet/read_api.hpp"
#include "uploader/sync/metadata_sender.hpp"

namespace waypost::uploader {
namespace {

using store::Json;

/// S3's limits.
constexpr std::uint64_t part_bytes_min = 5 * store::mebibyte;
constexpr std::uint64_t parts_max = 10'000;

class Parts {
 public:
  Parts(const SyncContext& pass, const store::FileExtents& content)
      : pass_(&pass),
        content_(&content),
        part_bytes_(std::max(part_bytes_min, (content.size() + parts_max - 1) / parts_max)),
        etags_((content.size() + part_bytes_ - 1) / part_bytes_),
        storage_(pass.client.for_another_host()) {}

  [[nodiscard]] std::size_t count() const { return etags_.size(); }
  [[nodiscard]] const std::vector<std::string>& etags() const { return etags_; }
  [[nodiscard]] const std::string& failure() const { return failure_; }

  Task<> send(const Json& addresses) {
    const auto is_usable = [&](const Json& url) {
      return url.is_string() && pass_->client.destination().may_visit(url);
    };
    if (!addresses.is_array() || addresses.size() != count() ||
        !std::ranges::all_of(addresses, is_usable)) {
      failure_ = "Comet named no usable addresses";
      co_return;
    }
    const Task<> workers = run_together(connections_max, [&] { return work(addresses); });
    try {
      co_await workers;
    } catch (const UploadAborted& halt) {
      failure_ = halt.what();
    }
    if (!failure_.empty()) etags_.clear();
    if (pass_->options.on_progress) pass_->options.on_progress({.file_bytes = sent_bytes_}, {});
  }

 private:
  Task<> work(const Json& addresses) {
    while (next_ < count() && failure_.empty()) {
      const std::size_t index = next_++;
      pass_->ledger.check_claim();
      HttpRequest request;
      request.method = HttpRequest::Method::put;
      request.url = addresses.at(index);
      request.content = content_->slice(index * part_bytes_, part_bytes_);
      request.is_foreign = true;
      const RequestResult answer = co_await storage_.call(request);
      etags_[index] = answer.etag;
      if (!answer.is_accepted() || answer.etag.empty()) {
        failure_ = answer.is_accepted() ? "a part got no ETag" : answer.reason;
      }
      sent_bytes_ += request.content->size();
      pass_->note_progress({.file_bytes = request.content->size()});
    }
  }

  const SyncContext* pass_;
  const store::FileExtents* content_;
  std::uint64_t part_bytes_;
  std::vector<std::string> etags_;
  Client storage_;
  std::size_t next_ = 0;
  /// Shown as progress ahead of the file's acknowledgement, which counts them again.
  std::uint64_t sent_bytes_ = 0;
  std::string failure_;
};

}  // namespace

bool goes_in_parts(const SyncContext& pass, const OutgoingFile& file) {
  const std::string& type = file.asset.label.type;
  return pass.protocol.terms().allows_multipart && file.content &&
         file.digest.bytes >= pass.quotas().multipart_bytes && (type.empty() || type == image_type);
}

Task<std::optional<RequestResult>> send_in_parts(const SyncContext& pass,
                                                 const OutgoingFile& file) {
  Parts parts(pass, *file.content);
  HttpRequest request = pass.protocol.start_parts(file.asset, parts.count());
  const RequestResult start = co_await send_errand(pass, request);
  if (start.says_file_exists()) co_return start;
  if (!start.is_accepted()) co_return std::nullopt;
  co_await parts.send(field_of(start.body, "preSignUrl"));
  pass.client.throw_if_halted();
  const bool has_all = parts.failure().empty();
  request = pass.protocol.finish_parts(file.asset, field_of(start.body, "requestId"),
                                       has_all ? parts.etags() : std::vector<std::string>(),
                                       file.digest.bytes);
  const RequestResult finish = co_await send_errand(pass, request);
  if (has_all && (finish.is_accepted() || finish.says_file_exists())) co_return finish;
  if (has_all) {
    // A second try at completing is refused if the first went through and lost its reply.
    const std::optional<Listing> assets = co_await read_assets(pass.client, pass.protocol);
    if (assets && is_listed_whole(*assets, file))
      co_return RequestResult{.outcome = RequestResult::Outcome::accepted};
  }
  if (pass.options.on_notice) {
    pass.options.on_notice(store::concat(
        pass.report.key, ": ", store::in_quotes(file.asset.label.name), " did not get to S3 (",
        has_all ? finish.reason : parts.failure(), "), so it goes through Comet"));
  }
  co_return std::nullopt;
}

}  // namespace waypost::uploader
