// Chooses among the kinds of server: the one that an upload goes to, and the one that a stored
// ledger is about. Code above this file needs to know no kind by name. To add a kind, add it to
// store/config/destination.hpp and to each function here.
#pragma once

#include <memory>

#include "store/config/destination.hpp"
#include "uploader/destination/destination.hpp"

namespace waypost::uploader {

/// Planning needs neither an API key nor an address.
enum class ServerUse : std::uint8_t { requests, planning };

/// Returns the server that the settings describe. Throws `invalid` if one is malformed, or if one
/// that `use` needs is missing.
std::unique_ptr<TrackingServer> configured_server(store::ServerKind kind,
                                                  const store::Settings& settings, ServerUse use);

store::ServerKind kind_of(const LedgerState& ledger);

/// Returns the traits to plan against this ledger with, on a machine that may have no settings.
ServerTraits traits_of(const LedgerState& ledger);

/// Says which of an experiment's ledgers counts where no request is made, as in `ls`. On the far
/// side of an air gap, the server is known only from its receipts, and not from the settings.
struct LedgerChoice {
  /// `kind` is as for `store::chosen_server_kind`. Throws `invalid` for a malformed setting.
  static LedgerChoice configured(const std::string& kind = {});

  /// Returns the id of the configured server if the experiment has its ledger. Otherwise it returns
  /// those of its ledgers that the settings do not rule out. Throws `Error` if one cannot be read.
  [[nodiscard]] std::vector<std::string> candidates(const store::Experiment& experiment) const;

  /// Changes whenever `candidates` may.
  [[nodiscard]] std::string stamp() const;

  /// Empty unless the user has chosen a kind, or has an API key for Comet.
  std::optional<store::ServerKind> kind;
  /// The configured server's id.
  std::string id;
  /// The settings give MLflow's address, so no other server's ledger counts.
  bool is_exact = false;
};

}  // namespace waypost::uploader
