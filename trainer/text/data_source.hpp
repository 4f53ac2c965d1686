// Finds the files that a `data.path` names, and reads their text. The path may be a file, a folder
// or a glob pattern, and each file may be compressed. The `waypost` command uses this too, for
// `prepare` and `repro`, so it may use nothing but store/.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "store/base/files.hpp"

namespace waypost::trainer {

struct DataSource {
  /// Returns a sentence that names the files which are not read, or empty text if there are none.
  [[nodiscard]] std::string describe_skipped() const;

  /// The path as the user gave it.
  std::string name;
  /// The files to read, sorted by the bytes of their paths.
  std::vector<Path> files;
  /// The files of a folder whose names are not those of data, such as a README.
  std::vector<Path> skipped{};
};

/// A path that exists is never a pattern. In a pattern, `**/` stands for any depth of folders. A
/// folder gives the data files at any depth below it, without hidden ones. Throws `not_found` if
/// there is no file, and `invalid` for a folder that holds both a training and a test split.
DataSource find_data(const std::string& path);

/// Returns the extension in lower case, without that of a compression: `.json` for `a.JSON.gz`.
std::string data_extension(const Path& file);

/// Is called with a piece of a file's text that holds whole characters. Each piece has 256 KiB or
/// more, except for the file's last, which may be empty.
using DataSink = std::function<void(const Path& file, std::string_view block, bool is_last)>;

/// Reads the files in turn, as store/base/text_reader.hpp reads text, and decompresses those that
/// start as gzip or zstd does. Returns a hash of the text, which checkpoints store. It depends
/// neither on the files' names nor on their compression.
std::string read_data(const DataSource& source, const DataSink& on_block);

}  // namespace waypost::trainer
