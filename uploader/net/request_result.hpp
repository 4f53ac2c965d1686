// What became of a request, in terms that do not depend on the server. A `Client` returns one for
// each request, and the code in sync/ decides from it what to record in the ledger.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "store/base/json.hpp"
#include "uploader/net/network.hpp"

namespace waypost::uploader {

/// Ends the whole upload, because no other experiment would fare better. An `Error`, in contrast,
/// fails one experiment or one file.
class UploadAborted : public std::runtime_error {
 public:
  UploadAborted(const std::string& reason, bool is_permanent)
      : std::runtime_error(reason), is_permanent_(is_permanent) {}
  /// True if waiting will not help, as with a wrong API key. A watcher sits out any other abort.
  [[nodiscard]] bool is_permanent() const { return is_permanent_; }

 private:
  bool is_permanent_;
};

struct RequestResult {
  enum class Outcome : std::uint8_t {
    accepted,
    /// The server understood the request and stored none of it. A retry would be refused too.
    refused,
    /// The server has certainly stored nothing, and a retry may succeed.
    not_delivered,
    /// The server may have stored all of the request, a part of it, or nothing.
    unknown,
  };

  [[nodiscard]] bool is_accepted() const { return outcome == Outcome::accepted; }
  /// Whether the server gave its final answer, so that a retry is pointless.
  [[nodiscard]] bool is_final() const { return is_accepted() || outcome == Outcome::refused; }
  /// Whether the request was refused for its content, so that a smaller batch may be accepted.
  [[nodiscard]] bool blames_content() const {
    return outcome == Outcome::refused && !blames_run &&
           (status == 400 || status == 413 || status == 422);
  }
  /// Whether the request was not taken because the server asks for a wait, which is no failure.
  [[nodiscard]] bool is_deferred() const {
    return outcome == Outcome::not_delivered && retry_after;
  }
  /// For a read: whether the server says that it has no such thing.
  [[nodiscard]] bool says_absent() const { return status == 400 || status == 404; }

  Outcome outcome = Outcome::unknown;
  /// The HTTP status, or 0 if there was no reply.
  long status = 0;
  /// The server refused to create something because it has a run or a file of that id or name.
  bool already_exists = false;
  /// The refusal is about the run or the account, so any other content would be refused too.
  bool blames_run = false;
  /// The server takes no more things of this kind for the run, as when it has as many files of a
  /// type as it may have.
  bool has_reached_limit = false;
  /// The reply's body. It is null unless the reply was JSON.
  Json body{};
  /// Why the request was not accepted. The text is fit for a message, and holds no credential.
  std::string reason{};
  /// Not empty if the reply shows that no request can succeed, as with a wrong API key.
  std::string abort_reason{};
  /// How long the server asks to be left alone. It is 0 if the server asks and names no time.
  std::optional<Duration> retry_after{};
  std::string etag{};
  /// Where a redirect leads.
  std::string location{};
};

}  // namespace waypost::uploader
