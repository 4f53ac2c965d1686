#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "store/experiment.hpp"
#include "uploader/backlog.hpp"
#include "uploader/ledger_state.hpp"
#include "uploader/protocol.hpp"
#include "uploader/report.hpp"

// Everything but points and the state: requests that are harmless to repeat.
namespace waypost::uploader {

enum class CheckpointChoice : std::uint8_t { none, last, best, all };

struct Errand {
  /// Such as `the file "config.yaml"`.
  std::string description;
  /// What the ledger is told once Comet has acknowledged it.
  Items items;
  Amount amount;
  /// Throws `damaged` for a file that does not match its hash.
  std::function<HttpRequest(const Protocol&)> make_request;
};

/// The note of an overlap for the experiment's page, if it is due.
std::vector<Errand> overlap_errands(const Overlap& overlap, const LedgerState& ledger);

/// Those that the ledger lacks. They point into the experiment.
struct Errands {
  Errands(store::Experiment& experiment, const LedgerState& ledger, CheckpointChoice choice);

  [[nodiscard]] Amount amount() const;

  std::vector<Errand> details;
  std::vector<Errand> files;
  /// The step of a checkpoint that waits because the run is still going.
  std::optional<std::int64_t> checkpoint_held_back;
  /// A sentence for each checkpoint that is missing or cannot be listed.
  std::vector<std::string> problems;
};

}  // namespace waypost::uploader
