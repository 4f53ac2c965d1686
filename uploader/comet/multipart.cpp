#include "uploader/comet/multipart.hpp"

#include <algorithm>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "uploader/net/json_fields.hpp"

namespace waypost::uploader {
namespace {

/// S3's limits.
constexpr std::uint64_t part_bytes_min = 5 * store::mebibyte;
constexpr std::uint64_t parts_max = 10'000;

/// The parts of one file. Once `send` is done, either `failure` is set or every part has an ETag.
struct Parts {
  explicit Parts(const store::FileExtents& whole)
      : content(whole),
        part_bytes(std::max(part_bytes_min, (whole.size() + parts_max - 1) / parts_max)),
        etags((whole.size() + part_bytes - 1) / part_bytes) {}

  Task<> send(Client& storage, const Json& addresses, const FileObserver& observer) {
    const auto send_part = [&](std::size_t index) -> Task<> {
      if (!failure.empty()) co_return;
      HttpRequest request{.method = HttpRequest::Method::put, .is_third_party = true};
      request.url = addresses.at(index);
      request.content = content.slice(index * part_bytes, part_bytes);
      const RequestResult result = co_await storage.send_idempotent(request);
      etags[index] = result.etag;
      if (!result.is_accepted() || result.etag.empty())
        failure = result.is_accepted() ? "a part got no ETag" : result.reason;
      observer.on_part(request.content->size());
    };
    try {
      co_await for_each_concurrently(etags.size(), send_part);
    } catch (const UploadAborted& aborted) {
      failure = aborted.what();  // The storage is out of reach, but Comet may not be.
    }
  }

  const store::FileExtents& content;
  std::uint64_t part_bytes;
  std::vector<std::string> etags;
  std::string failure;
};

}  // namespace

Task<std::optional<RequestResult>> send_in_parts(Client& client, const CometRequests& requests,
                                                 Destination& destination, const OutgoingFile& file,
                                                 const FileObserver& observer) {
  Parts parts(*file.content);
  const RequestResult start =
      co_await requests.send_write(client, requests.start_parts(file.asset, parts.etags.size()));
  if (start.already_exists) co_return start;
  if (!start.is_accepted()) co_return std::nullopt;

  const Json& addresses = field_of(start.body, "preSignUrl");
  const auto is_usable = [&](const Json& url) {
    return url.is_string() && requests.server().may_visit(url);
  };
  if (addresses.is_array() && addresses.size() == parts.etags.size() &&
      std::ranges::all_of(addresses, is_usable)) {
    Client storage = requests.server().storage_client(client);
    co_await parts.send(storage, addresses, observer);
  } else {
    parts.failure = "Comet named no usable addresses";
  }
  client.throw_if_aborted();

  if (!parts.failure.empty()) parts.etags.clear();
  const Json& request_id = field_of(start.body, "requestId");
  const RequestResult finish =
      co_await requests.send_write(client, requests.finish_parts(file, request_id, parts.etags));
  if (parts.failure.empty()) {
    if (finish.is_accepted() || finish.already_exists) co_return finish;
    // A second try at completing is refused if the first went through and lost its reply.
    const std::optional<RemoteFiles> listed = co_await destination.read_files();
    if (listed && is_listed_whole(*listed, file))
      co_return RequestResult{.outcome = RequestResult::Outcome::accepted};
    parts.failure = finish.reason;
  }
  observer.on_notice(concat(store::in_quotes(file.asset.label.name), " could not be sent to S3 (",
                            parts.failure, "), so it goes through Comet"));
  co_return std::nullopt;
}

}  // namespace waypost::uploader
