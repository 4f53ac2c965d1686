#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/outbound/outbound_filter.hpp"
#include "store/read/checkpoints.hpp"
#include "uploader/comet/comet_requests.hpp"
#include "uploader/ledger/ledger_state.hpp"
#include "uploader/plan/options.hpp"

namespace waypost::uploader {

/// The model on Comet that checkpoints go into.
inline constexpr const char* checkpoint_model = "checkpoint";

/// A logged file, a link, or a checkpoint's file. It points into the experiment.
struct OutgoingFile {
  [[nodiscard]] std::string item() const { return "file " + asset.label.id; }
  /// Set if Comet holds something else under the id, which then gives way to another.
  [[nodiscard]] std::string spoilt_item() const { return "spoilt " + asset.label.id; }
  [[nodiscard]] LedgerValues items_when_acknowledged() const;
  /// Set once an upload has reported that the file holds a secret.
  [[nodiscard]] std::string kept_item() const;

  Asset asset;
  store::FileDigest digest{};
  /// Empty for a small logged file, whose bytes are its event's, and for a link.
  std::optional<store::FileExtents> content{};
  std::string uri{};
  /// Null for a checkpoint's file.
  const store::HistoryEvent* event = nullptr;
  /// The first folder of the checkpoint that it is part of.
  std::string checkpoint{};
  /// It is in another bundle or archive than those at hand.
  bool is_elsewhere = false;
  /// Its path in the experiment's folder, by which it is marked as holding a secret.
  std::string path{};
  /// The bytes of a file that has no `content`, once it has passed the gate.
  std::string bytes{};
};

/// A file in the form in which it leaves.
struct GatedFile {
  /// Masks the label and the address, and the bytes of code, a config or a text. Whoever reads
  /// `file.content` must give every block to `search`, and then ask `is_kept`. Throws `damaged`.
  GatedFile(const store::OutboundFilter& filter, const store::Experiment& experiment,
            OutgoingFile original);

  /// Reads `file.content` against its hash, for a caller that has no pass of its own over it.
  void read_through();
  /// Whether it holds a secret, and so must not leave.
  [[nodiscard]] bool is_kept() const { return is_marked || (search && search->holds_secret()); }

  OutgoingFile file;
  std::optional<store::FileSearch> search;
  bool is_marked = false;
};

/// The gate for an experiment. It also knows in which files uploads to any server found a secret,
/// since they may have known one that this process does not.
store::OutboundFilter gate_for(const store::Experiment& experiment, bool sends_secrets);

/// Whether the server of this ledger has every file of the checkpoint.
bool is_acknowledged(const store::Experiment& experiment, const store::StoredCheckpoint& checkpoint,
                     const LedgerState& ledger);

/// Whether the command, the code and the patch must wait. A program often names a secret that is in
/// them only after its start, so they leave once it has logged a point, or has ended.
bool is_still_starting(const store::Experiment& experiment);

/// All that were chosen, delivered or not.
struct OutgoingFiles {
  OutgoingFiles(const store::Experiment& experiment, const LedgerState& ledger,
                const DeliveryOptions& options);

  /// Whether an upload has reported that it holds a secret. It is then no longer due.
  [[nodiscard]] bool is_kept(const OutgoingFile& file, const LedgerState& ledger) const;
  [[nodiscard]] std::vector<OutgoingFile> due(const LedgerState& ledger) const;

  std::vector<OutgoingFile> all;
  bool sends_secrets;
  /// A sentence for each thing that is not sent now, and need not be.
  std::vector<std::string> held_back;
  /// A sentence for each checkpoint that is missing or cannot be listed.
  std::vector<std::string> problems;
};

}  // namespace waypost::uploader
