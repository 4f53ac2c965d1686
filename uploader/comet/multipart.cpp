#include "uploader/comet/multipart.hpp"

#include <algorithm>

#include "store/base/text.hpp"
#include "uploader/net/json_fields.hpp"
#include "uploader/net/poll_backoff.hpp"
#include "uploader/sync/part_upload.hpp"

namespace waypost::uploader {
namespace {

/// Whether Comet has said all there is to say about the file, so that another way is of no use.
bool settles_file(const RequestResult& result) {
  return result.is_accepted() || result.already_exists || result.has_reached_limit;
}

class Multipart {
 public:
  Multipart(Client& client, const CometRequests& requests, Destination& destination,
            const OutgoingFile& file, const FileObserver& observer)
      : client_(&client),
        requests_(&requests),
        destination_(&destination),
        file_(&file),
        observer_(&observer),
        upload_(concat(requests.server().id, " ", requests.key()), file) {}

  Task<std::optional<RequestResult>> run() {
    RequestResult result;
    if (upload_.has_begun()) result = co_await carry_on();
    // The addresses of an earlier upload may have expired, which new ones mend.
    if (!upload_.has_begun() || (!settles_file(result) && result.is_final())) {
      upload_.forget();
      result = co_await requests_->send_write(*client_,
                                              requests_->start_parts(*file_, upload_.part_count()));
      if (!result.is_accepted())
        co_return settles_file(result) ? std::optional(result) : std::nullopt;
      if (take_addresses(result.body)) {
        result = co_await carry_on();
      } else {
        co_await give_up(field_of(result.body, "requestId"));
        result = {.reason = "Comet named no usable addresses"};
      }
    }
    upload_.forget();
    if (settles_file(result)) co_return result;
    observer_->on_notice(concat(store::in_quotes(file_->asset.label.name),
                                " could not be sent to S3 (", result.reason,
                                "), so it goes through Comet"));
    co_return std::nullopt;
  }

 private:
  bool take_addresses(const Json& reply) {
    std::vector<HttpRequest> parts;
    for (const Json& url : field_of(reply, "preSignUrl")) {
      if (!url.is_string() || !requests_->server().may_visit(url)) return false;
      parts.push_back({.url = url});
    }
    if (parts.size() != upload_.part_count()) return false;
    upload_.begin(field_of(reply, "requestId"), std::move(parts));
    return true;
  }

  Task<> give_up(const Json& id) {
    co_await requests_->send_write(*client_, requests_->finish_parts(*file_, id, {}));
  }

  /// Sends the missing parts and completes the upload, or else gives it up.
  Task<RequestResult> carry_on() {
    for (bool is_first_round = true;; is_first_round = false) {
      const std::size_t sent_before = upload_.parts_sent();
      Client storage = requests_->server().storage_client(*client_);
      const std::optional<RequestResult> failure = co_await upload_.send(storage, *observer_);
      client_->throw_if_aborted();
      if (!failure) co_return co_await complete();
      // If Comet is out of reach too, the line is down. This then waits for it, or throws and so
      // leaves the parts to the next upload.
      co_await client_->send_idempotent(requests_->read("metadata"));
      const bool is_worth_a_round = upload_.parts_sent() > (is_first_round ? 0 : sent_before);
      if (is_worth_a_round && !failure->is_final()) continue;
      co_await give_up(upload_.id());
      co_return *failure;
    }
  }

  /// Repeating a completion is not known to be safe, and S3 may work on one for minutes. So after
  /// one with no answer, the file gets that long to appear in the list.
  Task<RequestResult> complete() {
    constexpr int tries_max = 5;
    constexpr long unavailable = 503;
    const RequestResult accepted{.outcome = RequestResult::Outcome::accepted};
    const HttpRequest request = requests_->finish_parts(*file_, upload_.id(), upload_.etags());
    const Duration patience = requests_->server().completion_patience;
    bool is_in_doubt = upload_.was_completing();
    bool has_watched = false;
    upload_.note_completing();
    RequestResult result;
    for (int tries = 0; tries < tries_max && !result.is_final(); ++tries) {
      if (is_in_doubt) {
        const bool has_appeared = co_await appears_within(patience);
        if (has_appeared) co_return accepted;
        if (tries > 0 && std::exchange(has_watched, true)) co_return result;
      }
      result = co_await client_->send_at_most_once(request);
      if (!result.is_final()) client_->throw_if_aborted();
      is_in_doubt =
          result.outcome == RequestResult::Outcome::unknown && result.status != unavailable;
    }
    if (settles_file(result)) co_return result;
    const bool is_listed = co_await appears_within(Duration(0));
    co_return is_listed ? accepted : result;
  }

  Task<bool> appears_within(Duration timeout) {
    for (PollBackoff time(client_->network(), timeout);;) {
      const bool is_last_poll = time.is_over();
      const std::optional<RemoteFiles> listed = co_await destination_->read_files();
      if (listed && is_listed_whole(*listed, *file_)) co_return true;
      if (is_last_poll) co_return false;
      co_await time.pause();
    }
  }

  Client* client_;
  const CometRequests* requests_;
  Destination* destination_;
  const OutgoingFile* file_;
  const FileObserver* observer_;
  PartUpload upload_;
};

}  // namespace

Task<std::optional<RequestResult>> send_in_parts(Client& client, const CometRequests& requests,
                                                 Destination& destination, const OutgoingFile& file,
                                                 const FileObserver& observer) {
  Multipart multipart(client, requests, destination, file, observer);
  co_return co_await multipart.run();
}

}  // namespace waypost::uploader
