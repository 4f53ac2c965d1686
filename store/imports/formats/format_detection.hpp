// Decides which format a file has, by asking each reader in this folder in turn. This is the entry
// point of store/imports/formats/.
//
// To add an import format:
//  1. Write its reader in a new file here; torchtune.cpp is a short one to copy. Its function
//     `as_..._log` looks at the file's head, and returns a `SourceLog` with the format's name and a
//     function that replays the file. If the file has named columns, `replay_rows` in
//     rows/row_maker.hpp finds the step, the time and the metrics among them.
//  2. Add that function to `text_formats` in format_detection.cpp. A binary format is tried before
//     those, beside `as_event_file`.
//  3. Name it in docs/reference/import-formats.md, and in the help of `import` in
//     tools/cli/args/exchange.cpp.
// Searching folders, importing again and splitting restarts then work for it without more code.
#pragma once

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

/// Recognizes a log by its content, not by its name, and returns nothing for any other file. Throws
/// `io`, and `invalid` for text in an encoding that cannot be read.
std::optional<SourceLog> recognize(const Path& file, const TableHints& hints,
                                   DiscoveredBy discovery);

}  // namespace waypost::store::imports
