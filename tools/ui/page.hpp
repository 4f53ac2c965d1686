// Assembles the viewer's one HTML page from the files in assets/, which are embedded in the program
// at build time. The served viewer (viewer.hpp) and the exported report (report.hpp) are the same
// page with different data. assets/main.js is where the page's code starts.
#pragma once

#include <string>
#include <string_view>

#include "store/index/summary.hpp"
#include "tools/query/export.hpp"

namespace waypost::ui {

/// Returns the embedded plotly.js. Throws `not_found` if this build has none.
std::string_view plotly_script();

/// Writes the page to `write`. `write_data` gives the JSON that the page starts from, in any
/// pieces. If `plotly_address` is empty, plotly.js is put into the page too. Throws as
/// `plotly_script` does.
void write_page(const std::string& plotly_address,
                const std::function<void(const query::TextSink&)>& write_data,
                const query::TextSink& write);

/// Returns an annotated summary as the page takes it, with the built-in columns of `ls` under
/// `columns`. An integer parameter that JavaScript would round, such as a seed, becomes text.
Json summary_for_page(const store::Summary& summary);

std::string base64_of(std::string_view bytes);

}  // namespace waypost::ui
