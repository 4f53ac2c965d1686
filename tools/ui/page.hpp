#pragma once

#include <string>
#include <string_view>

#include "store/index/summary.hpp"
#include "tools/query/export.hpp"

namespace waypost::ui {

/// Throws `not_found` if this build has none.
std::string_view plotly_script();

/// Writes the viewer as one page. `write_data` gives the JSON that the page starts from, in any
/// pieces. Without a `plotly_address`, the library is in the page too.
void write_page(const std::string& plotly_address,
                const std::function<void(const query::TextSink&)>& write_data,
                const query::TextSink& write);

/// With an integer that JavaScript would round, such as a seed, as text.
store::Json summary_for_page(const query::Summary& summary);

std::string base64_of(std::string_view bytes);

}  // namespace waypost::ui
