#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "store/outbound/outbound_filter.hpp"
#include "uploader/comet/comet_requests.hpp"
#include "uploader/ledger/ledger_state.hpp"
#include "uploader/plan/pending_points.hpp"

// Parameters, tags, the name, the host and the like. Sending one again replaces it.
namespace waypost::uploader {

struct MetadataItem {
  enum class Kind : std::uint8_t { parameter, other, tags, html, topic };

  [[nodiscard]] std::string id() const;
  [[nodiscard]] std::string fingerprint() const;
  /// The form in which it leaves. The ledger goes by the original, so that a later upload which
  /// knows fewer secrets does not send it again.
  [[nodiscard]] MetadataItem gated(const store::OutboundFilter& filter) const;
  /// Such as `the parameter 'lr'`.
  [[nodiscard]] std::string description() const;
  [[nodiscard]] HttpRequest request(const CometRequests& protocol) const;

  Kind kind = Kind::other;
  /// As Comet shows it.
  std::string name{};
  /// For a parameter, its entry in a batch.
  store::Json value{};
  std::int64_t time_ms = 0;
};

std::vector<MetadataItem> details_of(const store::Experiment& experiment);

std::vector<MetadataItem> due_details(const store::Experiment& experiment,
                                      const LedgerState& ledger);

inline constexpr const char* overlap_name = "waypost_overlap";
/// The note of an overlap for the experiment's page, if it is due.
std::optional<MetadataItem> due_overlap_note(const Overlap& overlap, const LedgerState& ledger);

}  // namespace waypost::uploader
