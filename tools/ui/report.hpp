#pragma once

#include <string>
#include <vector>

#include "tools/query/export.hpp"

namespace waypost::ui {

/// Writes the viewer with these experiments in it, as one page that needs nothing else. Returns a
/// sentence for each thing that is damaged, and for each picture that is left out for a secret.
std::vector<std::string> write_report(const std::vector<store::Path>& folders, bool has_replaced,
                                      bool sends_secrets, const query::TextSink& write);

}  // namespace waypost::ui
