// Chooses the files that an upload sends: logged files, links, and the files of the chosen
// checkpoints. Each gets an id that is the same in every copy of the experiment, so sending a file
// twice does no harm. The secrets in a file are dealt with here too, by `FilteredFile`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/outbound/outbound_filter.hpp"
#include "store/read/checkpoints.hpp"
#include "uploader/destination/outgoing_file.hpp"
#include "uploader/ledger/ledger_state.hpp"
#include "uploader/plan/options.hpp"

namespace waypost::uploader {

/// The model on the server that checkpoints are filed under.
inline constexpr const char* checkpoint_model = "checkpoint";

/// Returns what the ledger must record once the server has the file.
LedgerValues values_when_acknowledged(const OutgoingFile& file);

/// A file in the form in which it is sent, with its secrets masked.
struct FilteredFile {
  /// Masks the label and the address, and the bytes of code, a config or a text. Whoever reads
  /// `file.content` must give every block to `search`, and then ask `is_kept`. Throws `damaged`.
  FilteredFile(const store::OutboundFilter& filter, const store::Experiment& experiment,
               OutgoingFile original);

  /// Reads `file.content`, checks its hash and searches it, for a caller that does not read it
  /// anyway. Throws `damaged`.
  void read_through();
  /// Whether the file holds a secret, and so must stay here.
  [[nodiscard]] bool is_kept() const { return is_marked || (search && search->holds_secret()); }

  OutgoingFile file;
  std::optional<store::FileSearch> search;
  /// A secret was found in the file earlier, so it need not be read.
  bool is_marked = false;
};

/// Returns the outbound filter for an experiment. The filter also knows the files in which uploads
/// to any server found a secret, since they may have known one that this process does not.
store::OutboundFilter outbound_filter_for(const store::Experiment& experiment, bool sends_secrets);

/// What shows that a server has a file: its reply to the upload, or its listing of the file with
/// the right size when `upload --verify` asked.
enum class Proof : std::uint8_t { acknowledged, verified };
/// The ledger's value for a file that is verified.
inline constexpr const char* verified_value = "verified";

bool is_on_server(OutgoingFile file, const LedgerState& ledger, Proof proof);

/// Whether the server of this ledger has every file of the checkpoint.
bool is_acknowledged(const store::Experiment& experiment, const store::StoredCheckpoint& checkpoint,
                     const LedgerState& ledger, Proof proof = Proof::acknowledged);

/// Adds every file that the experiment has logged so far. None of them may be due.
void settle_logged_files(const store::Experiment& experiment, SettledFiles& settled);

/// Whether the command, the code and the patch must wait. A program often names a secret that is in
/// them only after its start, so they leave once it has logged a point, or has ended.
bool is_still_starting(const store::Experiment& experiment);

/// All files that the options choose, whether or not they were delivered.
struct OutgoingFiles {
  OutgoingFiles(const store::Experiment& experiment, const LedgerState& ledger,
                const DeliveryOptions& options);

  /// Whether an upload has reported that the file holds a secret. It is then no longer due.
  [[nodiscard]] bool is_kept(const OutgoingFile& file, const LedgerState& ledger) const;
  /// Whether the file is not acknowledged, kept, or refused for good.
  [[nodiscard]] bool is_due(const OutgoingFile& file, const LedgerState& ledger) const;
  /// Returns the files that are due and at hand, in the order in which to send them.
  [[nodiscard]] std::vector<OutgoingFile> due(const LedgerState& ledger) const;

  std::vector<OutgoingFile> all;
  bool sends_secrets;
  /// How many files the server lacks that are in no bundle or archive of this upload.
  std::size_t due_elsewhere = 0;
  /// A message for each thing whose upload is postponed. These are not errors.
  std::vector<std::string> deferred;
  /// A message for each checkpoint that is missing or cannot be listed.
  std::vector<std::string> problems;
};

}  // namespace waypost::uploader
