// `waypost export --format html`: the viewer's page with its data inside, as one file that needs no
// server. A report is passed around, so it goes through the same filter for secrets as an upload.
// assets/report/export.js reads what is written here.
#pragma once

#include <string>
#include <vector>

#include "tools/query/export.hpp"

namespace waypost::ui {

struct ReportOptions {
  /// Whether to add the points that a later launch has replaced.
  bool has_replaced = false;
  bool sends_secrets = false;
  bool anonymizes = false;
};

/// Writes a report of the experiments in `folders`, which are of one store, one at a time. Returns
/// a message for each part that is damaged, and for each file that is left out for a secret or a
/// name.
std::vector<std::string> write_report(const std::vector<Path>& folders,
                                      const ReportOptions& options, const query::TextSink& write);

}  // namespace waypost::ui
