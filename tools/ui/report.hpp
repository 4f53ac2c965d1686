// `waypost export --format html`: the viewer's page with its data inside, as one file that needs no
// server. A report is passed around, so it goes through the same filter for secrets as an upload.
// The class `Export` in assets/source.js reads what is written here.
#pragma once

#include <string>
#include <vector>

#include "tools/query/export.hpp"

namespace waypost::ui {

/// Writes a report of the experiments in `folders`, one at a time. `has_replaced` adds the replaced
/// points, and `sends_secrets` is the option `--send-secrets`. Returns a message for each part that
/// is damaged, and for each picture that is left out because it holds a secret.
std::vector<std::string> write_report(const std::vector<Path>& folders, bool has_replaced,
                                      bool sends_secrets, const query::TextSink& write);

}  // namespace waypost::ui
