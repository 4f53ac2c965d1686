#pragma once

#include <random>
#include <stdexcept>
#include <string>

#include "store/json.hpp"
#include "uploader/destination.hpp"
#include "uploader/network.hpp"

namespace waypost::uploader {

/// Ends the whole upload: no experiment would fare better.
class Halt : public std::runtime_error {
 public:
  Halt(const std::string& reason, bool is_lasting)
      : std::runtime_error(reason), is_lasting_(is_lasting) {}
  /// Waiting will not help, as with a wrong API key.
  [[nodiscard]] bool is_lasting() const { return is_lasting_; }

 private:
  bool is_lasting_;
};

struct Answer {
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

  Outcome outcome = Outcome::unknown;
  long status = 0;
  /// Comet's `sdk_error_code`, or 0.
  std::int64_t code = 0;
  /// Null unless the reply was JSON.
  store::Json body{};
  /// Why it was not accepted, fit for a message.
  std::string reason{};
};

/// Talks to one Comet server. All requests share one backoff, so a server in trouble gets a rest.
class Client {
 public:
  /// `patience` is how long one request is tried while the server keeps failing.
  Client(Network& network, const Destination& destination, Duration patience);

  [[nodiscard]] Network& network() const { return *network_; }
  [[nodiscard]] const Destination& destination() const { return *destination_; }

  /// For a request that is harmless to repeat. The outcome is `accepted` or `refused`; one that
  /// keeps failing while others succeed comes back as it last went. Throws `Halt`.
  Task<Answer> call(const HttpRequest& request);
  /// For one that is not: it is tried again only while it has certainly not been stored. This
  /// never throws, so that the caller learns what became of it; see `throw_if_halted`.
  Task<Answer> call_once(const HttpRequest& request);

  void throw_if_halted() const;
  /// Forgets earlier trouble, for a new round of a watch.
  void reset(Duration patience);

 private:
  Task<Answer> exchange(const HttpRequest& request, bool may_repeat);
  [[nodiscard]] Answer interpret(const HttpReply& reply) const;
  void note_failure(const HttpReply& reply, const Answer& answer, Duration began, int tries);

  Network* network_;
  const Destination* destination_;
  Duration patience_;
  bool has_connected_ = false;
  /// Of the run of failures that the last reply belongs to.
  std::optional<Duration> failing_since_;
  int failures_ = 0;
  Duration quiet_until_{0};
  std::optional<Halt> halt_;
  std::minstd_rand jitter_;
};

}  // namespace waypost::uploader
