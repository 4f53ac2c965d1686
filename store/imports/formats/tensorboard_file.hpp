// The format of TensorBoard's event files: their scalars, hyperparameters and purge steps.
// tensorboard_records.hpp cuts a file into events, and tensorboard_values.hpp decodes their values.
#pragma once

#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {

inline constexpr std::string_view tensorboard_format = "TensorBoard";

/// Event files are special to the importer in two ways. Their first events identify them wherever
/// they are, and the files of one folder are the launches of one experiment.
inline bool is_event_file(const SourceLog& log) { return log.format == tensorboard_format; }

/// Returns the file as a log if it is an event file. `start` is the file's first 64 bytes.
std::optional<SourceLog> as_event_file(const Path& file, std::string_view start);

}  // namespace waypost::store::imports
