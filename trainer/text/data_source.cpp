#include "trainer/text/data_source.hpp"

#include <glob.h>

#include <algorithm>
#include <array>

#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "trainer/text/decompression.hpp"

namespace waypost::trainer {
namespace {

constexpr std::size_t data_block_bytes = 256 * store::kibibyte;
constexpr std::array data_extensions{".jsonl", ".ndjson", ".json",    ".txt",
                                     ".csv",   ".tsv",    ".parquet", ".arrow"};
/// `datasets` describes a data set in files of these names.
constexpr std::array description_files{"dataset_info.json", "dataset_infos.json",
                                       "dataset_dict.json", "state.json"};
constexpr std::array held_out_splits{"test", "validation", "valid", "val", "dev", "eval"};

bool is_one_of(const auto& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

/// `Dataset.map` leaves its results beside the data set that it was loaded from.
bool is_map_cache(const Path& file) {
  return file.extension() == ".arrow" && file.filename().native().starts_with("cache-");
}

bool is_folder(const Path& path) {
  std::error_code absent;
  return is_directory(path, absent);
}

/// Returns the files and folders below `folder`. Like a shell, it enters no linked folder.
std::vector<Path> all_below(const Path& folder) {
  std::vector<Path> found;
  for (const std::string& name : store::list_folder(folder)) {
    if (name.starts_with('.')) continue;
    found.push_back(folder / name);
    if (is_folder(folder / name) && !is_symlink(folder / name))
      std::ranges::copy(all_below(folder / name), std::back_inserter(found));
  }
  return found;
}

/// Returns the paths that match a shell's pattern, in which `**/` also matches no folder at all.
std::vector<Path> matches_of(const std::string& pattern) {
  std::vector<Path> found;
  if (const std::size_t stars = pattern.find("**/"); stars != std::string::npos) {
    // This is deeper than any data set, and ends a cycle of links.
    constexpr int depth_max = 16;
    std::string folders = pattern.substr(0, stars);
    for (int depth = 0; depth < depth_max; ++depth, folders += "*/")
      std::ranges::copy(matches_of(folders + pattern.substr(stars + 3)), std::back_inserter(found));
    return found;
  }
  glob_t matches{};
  if (::glob(pattern.c_str(), GLOB_BRACE | GLOB_NOSORT, nullptr, &matches) == 0)
    found.assign(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  ::globfree(&matches);
  return found;
}

/// Training on a data set's test split would spoil every later score, and nothing would show it.
void require_one_split(const DataSource& folder) {
  const Path* training = nullptr;
  const Path* held_out = nullptr;
  for (const Path& file : folder.files) {
    const std::string name = store::lower_case(file.native().substr(folder.name.size()));
    const std::vector<std::string_view> words = store::split(name, "/-_. ");
    if (is_one_of(words, "train")) {
      training = &file;
    } else if (std::ranges::find_first_of(words, held_out_splits) != words.end()) {
      held_out = &file;
    }
  }
  if (training == nullptr || held_out == nullptr) return;
  throw Error(ErrorKind::invalid,
              concat(folder.name, " holds several splits, such as ", *training, " and ", *held_out,
                     "; name the files of one with a pattern, such as 'FOLDER/train*'"));
}

}  // namespace

std::string DataSource::describe_skipped() const {
  if (skipped.empty()) return {};
  return concat(
      "passing over ", skipped.front(),
      skipped.size() > 1 ? " and " + store::pluralize(skipped.size() - 1, "other file") : "",
      ", whose name is not that of data; a pattern takes any file");
}

DataSource find_data(const std::string& path) {
  DataSource source{path, {}};
  if (is_folder(path)) {
    for (const Path& file : all_below(path)) {
      const bool is_data = is_one_of(data_extensions, data_extension(file)) &&
                           !is_one_of(description_files, file.filename().native()) &&
                           !is_map_cache(file);
      if (is_folder(file) && !is_symlink(file)) continue;
      (is_data ? source.files : source.skipped).push_back(file);
    }
    require_one_split(source);
  } else if (store::is_present(path) || path.find_first_of("*?[{") == std::string::npos) {
    source.files = {path};
  } else {
    source.files = matches_of(path);
    std::erase_if(source.files, is_folder);
  }
  if (source.files.empty()) {
    throw Error(ErrorKind::not_found,
                is_folder(path) ? concat(path, " has no file whose name ends in .jsonl, .json or ",
                                         ".txt; name the files with a pattern, such as 'FOLDER/*'")
                                : concat("no file matches ", path, "; check the pattern"));
  }
  std::ranges::sort(source.files, {}, &Path::native);
  source.files.erase(std::ranges::unique(source.files).begin(), source.files.end());
  return source;
}

std::string data_extension(const Path& file) {
  const std::string last = store::lower_case(file.extension().native());
  const bool is_compression = last == ".gz" || last == ".zst" || last == ".zstd";
  return is_compression ? store::lower_case(file.stem().extension().native()) : last;
}

std::string read_data(const DataSource& source, const DataSink& on_block) {
  store::Hasher hasher;
  for (const Path& file : source.files) {
    // No text has a NUL, so the hash also tells where each file ends.
    if (&file != source.files.data()) hasher.add({"\0", 1});
    store::TextReader reader(file, decompressed_bytes_of(file));
    std::string block;
    const auto pass_on = [&](bool is_last) {
      hasher.add(block);
      on_block(file, block, is_last);
      block.clear();
    };
    while (const auto line = reader.next_line(data_block_bytes)) {
      block.append(line->text).append(line->has_end ? "\n" : "");
      if (block.size() >= data_block_bytes) pass_on(false);
    }
    pass_on(true);
  }
  return hasher.digest().hash;
}

}  // namespace waypost::trainer
