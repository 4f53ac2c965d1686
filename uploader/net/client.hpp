#pragma once

#include <random>
#include <stdexcept>
#include <string>

#include "store/base/json.hpp"
#include "uploader/comet/comet_server.hpp"
#include "uploader/net/network.hpp"

namespace waypost::uploader {

/// Ends the whole upload: no experiment would fare better.
class UploadAborted : public std::runtime_error {
 public:
  UploadAborted(const std::string& reason, bool is_lasting)
      : std::runtime_error(reason), is_lasting_(is_lasting) {}
  /// Waiting will not help, as with a wrong API key.
  [[nodiscard]] bool is_lasting() const { return is_lasting_; }

 private:
  bool is_lasting_;
};

struct RequestResult {
  enum class Outcome : std::uint8_t {
    accepted,
    /// The server understood, and said no. The same request would get the same answer.
    refused,
    /// Certainly not stored, and worth another try.
    not_delivered,
    /// Perhaps stored, perhaps not.
    unknown,
  };

  [[nodiscard]] bool is_accepted() const { return outcome == Outcome::accepted; }
  /// Refused for what it held, so that a part of that may be taken.
  [[nodiscard]] bool blames_content() const {
    return outcome == Outcome::refused && (status == 400 || status == 413 || status == 422);
  }
  /// For a read.
  [[nodiscard]] bool says_absent() const { return status == 400 || status == 404; }
  /// For an upload: Comet's codes for an asset and an image that it did not store, because it has
  /// one with the same name or, perhaps, the same id.
  [[nodiscard]] bool says_file_exists() const { return code == 7000005 || code == 7000006; }

  Outcome outcome = Outcome::unknown;
  long status = 0;
  /// Comet's `sdk_error_code`, or 0.
  std::int64_t code = 0;
  /// Null unless the reply was JSON.
  store::Json body{};
  /// Why it was not accepted, fit for a message.
  std::string reason{};
  std::string etag{};
  std::string location{};
};

/// Talks to one Comet server. All requests share one backoff, so a server in trouble gets a rest.
class Client {
 public:
  /// `patience` is how long one request is tried while the server keeps failing.
  Client(Network& network, const CometServer& destination, Duration patience);

  /// For the storage that Comet sends us to, whose troubles are its own.
  [[nodiscard]] Client for_another_host() const;

  [[nodiscard]] Network& network() const { return *network_; }
  [[nodiscard]] const CometServer& destination() const { return *destination_; }

  /// For a request that is harmless to repeat. The outcome is `accepted` or `refused`; one that
  /// keeps failing while others succeed comes back as it last went. Throws `UploadAborted`.
  Task<RequestResult> call(const HttpRequest& request);
  /// For one that is not: it is tried again only while it has certainly not been stored. This
  /// never throws, so that the caller learns what became of it; see `throw_if_halted`.
  Task<RequestResult> call_once(const HttpRequest& request);

  /// Like `call`, but a request that keeps failing while the server answers `probe` comes back as
  /// it last went, after `tries_max`. So it does not halt the whole upload.
  Task<RequestResult> call_a_few_times(const HttpRequest& request, HttpRequest probe,
                                       int tries_max);

  void throw_if_halted() const;
  [[nodiscard]] Duration patience() const { return patience_; }
  /// Forgets earlier trouble, for a new round of a watch.
  void reset(Duration patience);

 private:
  Task<RequestResult> exchange(const HttpRequest& request, bool may_repeat);
  [[nodiscard]] RequestResult interpret(const HttpReply& reply) const;
  /// Returns whether trying again is of no use.
  bool note_dead_end(const HttpReply& reply, const RequestResult& answer);
  void note_failure(const HttpReply& reply, const RequestResult& answer, Duration began, int tries);

  Network* network_;
  const CometServer* destination_;
  /// For messages.
  std::string host_;
  bool is_comet_ = true;
  Duration patience_;
  bool has_connected_ = false;
  /// Of the run of failures that the last reply belongs to.
  std::optional<Duration> failing_since_;
  int failures_ = 0;
  Duration quiet_until_{0};
  std::optional<UploadAborted> halt_;
  std::minstd_rand jitter_;
};

}  // namespace waypost::uploader
