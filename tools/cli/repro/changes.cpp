#include "tools/cli/repro/changes.hpp"

#include <algorithm>
#include <map>

#include "agent/os/git.hpp"
#include "store/base/cpu_info.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "store/config/settings.hpp"

namespace waypost::cli {
namespace {

using store::concat;
using store::Json;
using store::Path;
using Sentences = std::vector<std::string>;

void add_change(Sentences& changes, std::string_view what, const std::string& there,
                const std::string& here) {
  if (!there.empty() && there != here)
    changes.push_back(
        concat(what, " was ", there, ", and is ", here.empty() ? "absent" : here, " here"));
}

void compare_git(const RecordedLaunch& original, const Path& directory,
                 const std::string& export_command, Sentences& changes) {
  const std::string commit = original.text("git", "commit");
  if (commit.empty()) return;
  const agent::GitQuery git(directory);
  const std::optional<GitState> state = git.state();
  add_change(changes, "the commit", commit, state ? state->commit : "");
  const store::LoggedFile* const stored = original.file(store::git_patch_name);
  const std::string patch = state ? git.patch() : "";
  if (stored == nullptr && !patch.empty())
    changes.emplace_back("there are uncommitted changes here, and it recorded no patch");
  if (stored == nullptr || original.is_stored_as(patch, *stored)) return;
  changes.push_back(concat("its uncommitted patch is not the one here; on a clean checkout: ",
                           export_command, store::git_patch_name, " | git apply"));
}

void compare_script(const RecordedLaunch& original, const std::string& export_command,
                    Sentences& changes) {
  const Json script = original.details.value("script", Json());
  const Path file = script.is_string() ? script.get<std::string>() : "";
  const store::LoggedFile* const stored = original.file(file.filename());
  if (stored == nullptr || !original.has_changed(file, *stored)) return;
  changes.push_back(concat("the script ", file, " has changed or is gone; the one that ran: ",
                           export_command, store::shell_quote(stored->label.name)));
}

/// By the names of their metadata folders, as the Python package finds them.
std::map<std::string, std::string> packages_in(const std::vector<std::string>& folders) {
  std::map<std::string, std::string> versions;
  for (const std::string& folder : folders) {
    std::error_code absent;
    for (const Path entry :
         std::filesystem::is_directory(folder, absent) ? store::list_folder(folder) : Sentences()) {
      const std::string stem = entry.stem();
      const std::size_t dash = stem.find('-');
      if ((entry.extension() != ".dist-info" && entry.extension() != ".egg-info") ||
          dash == std::string::npos)
        continue;
      std::string name = store::lower_case(stem.substr(0, dash));
      std::ranges::replace(name, '_', '-');
      versions.emplace(name, stem.substr(dash + 1, stem.find('-', dash + 1) - dash - 1));
    }
  }
  return versions;
}

void compare_packages(const RecordedLaunch& original, Sentences& changes) {
  constexpr std::size_t named_max = 12;
  const std::vector<std::string> folders = original.words("launch", "package_folders");
  if (folders.empty()) return;
  std::map<std::string, std::string> here = packages_in(folders);
  Sentences found;
  for (const Json& package : original.details.value("packages", Json::array())) {
    const std::string text = package.is_string() ? package.get<std::string>() : "";
    const std::string name = text.substr(0, text.find("=="));
    add_change(found, "the package " + name, text.substr(std::min(name.size() + 2, text.size())),
               here[name]);
  }
  changes.insert(changes.end(), found.begin(),
                 found.begin() + static_cast<std::ptrdiff_t>(std::min(found.size(), named_max)));
  if (found.size() > named_max)
    changes.push_back(store::pluralize(found.size() - named_max, "more package") + " differ");
}

void compare_data(const RecordedLaunch& original, const Path& directory, Sentences& changes) {
  const Json path = original.params.value("data.path", Json());
  const Json hash = original.params.value("data.hash", Json());
  if (!original.is_of_trainer() || !path.is_string() || !hash.is_string()) return;
  const Path file = directory / store::expand_home(path);
  std::string here;
  if (std::error_code absent; is_regular_file(file, absent)) {
    store::Hasher hasher;
    store::for_each_text_block(file, [&](std::string_view block) { hasher.add(block); });
    here = hasher.digest().hash;
  }
  add_change(changes, concat("the hash of the data in ", file), hash, here);
}

void compare_machine(const RecordedLaunch& original, Sentences& changes) {
  add_change(changes, "the CPU", original.text("launch", "cpu"), store::processor_name());
  const Json cores = original.field("launch", "cores");
  if (cores.is_number() && cores != store::usable_cores()) {
    changes.push_back(concat("it had ", store::dump(cores),
                             " cores for its threads, and there are ", store::usable_cores(),
                             " here"));
  }
  add_change(changes, "Waypost's version", original.text("launch", "waypost"), WAYPOST_VERSION);
}

}  // namespace

Sentences changes_since(const RecordedLaunch& original, const Path& directory,
                        const std::string& export_command) {
  Sentences changes;
  const auto unless_unreadable = [&](std::string_view what, const auto& compare) {
    try {
      compare();
    } catch (const Error& error) {
      changes.push_back(concat(what, " cannot be compared: ", error.what()));
    }
  };
  unless_unreadable("the repository",
                    [&] { compare_git(original, directory, export_command, changes); });
  compare_script(original, export_command, changes);
  unless_unreadable("the packages", [&] { compare_packages(original, changes); });
  unless_unreadable("the data", [&] { compare_data(original, directory, changes); });
  compare_machine(original, changes);
  return changes;
}

}  // namespace waypost::cli
