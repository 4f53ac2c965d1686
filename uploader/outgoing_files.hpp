#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/checkpoints.hpp"
#include "uploader/ledger_state.hpp"
#include "uploader/options.hpp"
#include "uploader/protocol.hpp"

namespace waypost::uploader {

/// The model on Comet that checkpoints go into.
inline constexpr const char* checkpoint_model = "checkpoint";

/// A logged file, a link, or a checkpoint's file. It points into the experiment.
struct OutgoingFile {
  [[nodiscard]] std::string item() const { return "file " + asset.label.id; }
  /// Set if Comet holds something else under the id, which then gives way to another.
  [[nodiscard]] std::string spoilt_item() const { return "spoilt " + asset.label.id; }
  [[nodiscard]] Items items_when_acknowledged() const;

  Asset asset;
  store::FileDigest digest{};
  /// Empty for a small logged file, whose bytes are its event's, and for a link.
  std::optional<store::Content> content{};
  std::string uri{};
  /// Null for a checkpoint's file.
  const store::HistoryEvent* event = nullptr;
  /// The first folder of the checkpoint that it is part of.
  std::string checkpoint{};
  /// It is in another bundle or archive than those at hand.
  bool is_elsewhere = false;
};

/// All that were chosen, delivered or not.
struct OutgoingFiles {
  OutgoingFiles(const store::Experiment& experiment, const LedgerState& ledger,
                const DeliveryOptions& options);

  [[nodiscard]] std::vector<OutgoingFile> due(const LedgerState& ledger) const;

  std::vector<OutgoingFile> all;
  /// A sentence for each thing that is not sent now, and need not be.
  std::vector<std::string> held_back;
  /// A sentence for each checkpoint that is missing or cannot be listed.
  std::vector<std::string> problems;
};

}  // namespace waypost::uploader
