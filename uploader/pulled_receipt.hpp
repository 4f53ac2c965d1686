#pragma once

#include <string>
#include <vector>

#include "uploader/handshake.hpp"

namespace waypost::uploader {

/// Marks what a pull adds to an experiment as delivered, and leaves due what was due before.
class PulledReceipt {
 public:
  /// `before` is the experiment as the store had it, or null.
  PulledReceipt(const store::Experiment* before, LedgerState ledger,
                const Destination& destination);

  /// Without this, as after a kill, the next upload finds the same by reading back.
  void leave_in(const store::Path& folder, const std::vector<std::string>& pulled_attempts,
                const Marker& marker) const;

 private:
  [[nodiscard]] Items due_items(const store::Experiment& experiment) const;

  LedgerState ledger_;
  std::string server_;
  bool is_new_;
  Items due_before_;
};

}  // namespace waypost::uploader
