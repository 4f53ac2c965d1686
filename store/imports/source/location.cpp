#include "store/imports/source/location.hpp"

#include <algorithm>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"

namespace waypost::store::imports {
namespace {

Path real_path(const Path& file) { return weakly_canonical(absolute(file)); }

Path run_folder_of(const Path& file) {
  const Path folder = file.parent_path();
  const std::string name = folder.filename();
  const bool is_checkpoint =
      name.starts_with("checkpoint-") ||
      (name.find("checkpoint") != std::string::npos && file.filename() == "trainer_state.json");
  return is_checkpoint ? folder.parent_path() : folder;
}

std::vector<std::string> hashes_of_last_folders(Path folder) {
  constexpr std::size_t folders_max = 5;
  std::vector<std::string> hashes;
  for (std::string names; folder.has_filename() && hashes.size() < folders_max;
       folder = folder.parent_path()) {
    names = concat(folder.filename(), "/", names);
    hashes.push_back(content_hash(names).substr(0, 12));
  }
  return hashes;
}

std::string hash_of_config(const Path& folder) {
  std::string hashes;
  for (const char* name : {"hparams.yaml", "args.yaml", "params.yaml", "params.json", "config.yaml",
                           "config.yml", "config.json"}) {
    std::error_code absent;
    try {
      if (is_regular_file(folder / name, absent)) hashes += digest_file(folder / name).hash;
    } catch (const Error&) {
      continue;  // The user did not name this file, so its faults are not reported.
    }
  }
  return hashes.empty() ? "" : content_hash(hashes);
}

std::string without_digits(std::string name) {
  std::erase_if(name, [](char character) { return character >= '0' && character <= '9'; });
  return name;
}

}  // namespace

Location Location::of(const Path& file) {
  const Path real = real_path(file);
  const Path run = run_folder_of(real);
  // `name_hash` must stay as format version 1 computed it, which knew only numbered checkpoints.
  const Path near =
      real.parent_path().filename().native().starts_with("checkpoint-") ? run : real.parent_path();
  return {.name_hash = content_hash((near.filename() / file.filename()).native()),
          .path_hash = content_hash((run / real.filename()).native()),
          .folder_hashes = hashes_of_last_folders(run),
          .config_hash = hash_of_config(run)};
}

void Location::recover_folders(const std::string& experiment_name, const Path& file) {
  const Path named = experiment_name;
  folder_hashes =
      hashes_of_last_folders(named.filename() == file.stem() ? named.parent_path() : named);
}

std::size_t Location::folders_shared_with(const Location& other) const {
  return static_cast<std::size_t>(std::ranges::mismatch(folder_hashes, other.folder_hashes).in1 -
                                  folder_hashes.begin());
}

std::optional<Neighbor> find_beside(const Path& file, const Location& other) {
  Path folder = run_folder_of(real_path(file));
  const std::size_t shared =
      other.folders_shared_with({.folder_hashes = hashes_of_last_folders(folder)});
  if (shared == other.folder_hashes.size()) return std::nullopt;
  // Climb to the first folder whose name differs, and try each of its siblings in its place.
  Path below;
  for (std::size_t level = 0; level < shared; ++level, folder = folder.parent_path())
    below = below.empty() ? folder.filename() : folder.filename() / below;
  std::error_code unlisted;
  for (const auto& entry : std::filesystem::directory_iterator(folder.parent_path(), unlisted)) {
    const Path run = below.empty() ? entry.path() : entry.path() / below;
    std::error_code absent;
    if (other.folders_shared_with({.folder_hashes = hashes_of_last_folders(run)}) <= shared ||
        !is_directory(run, absent))
      continue;
    const std::string ours = folder.filename();
    const std::string theirs = entry.path().filename();
    const auto has_digits = [](const std::string& name) { return without_digits(name) != name; };
    return Neighbor{has_digits(ours) && has_digits(theirs) &&
                    without_digits(ours) == without_digits(theirs)};
  }
  return std::nullopt;
}

}  // namespace waypost::store::imports
