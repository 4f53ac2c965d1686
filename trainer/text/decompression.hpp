// Reads a data file that may be compressed with gzip or zstd, for data_source.hpp.
#pragma once

#include "store/base/text_reader.hpp"

namespace waypost::trainer {

/// Opens the file, which may be a pipe, and returns a source of its plain bytes. The file's first
/// bytes say whether it is compressed, and it may hold several compressed streams in a row. Throws
/// `invalid` for a known format that is not read, and the source does so for damage.
store::TextReader::ByteSource decompressed_bytes_of(const Path& file);

}  // namespace waypost::trainer
