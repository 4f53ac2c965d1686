#include "tools/cli/repro/changes.hpp"

#include <algorithm>
#include <map>

#include "agent/os/git.hpp"
#include "agent/os/python_packages.hpp"
#include "store/base/cpu_info.hpp"
#include "store/base/environment.hpp"
#include "store/base/text.hpp"
#include "trainer/text/data_source.hpp"

namespace waypost::cli {
namespace {

using Messages = std::vector<std::string>;

void add_change(Messages& changes, std::string_view what, const std::string& there,
                const std::string& here) {
  if (!there.empty() && there != here)
    changes.push_back(
        concat(what, " was ", there, ", and is ", here.empty() ? "absent" : here, " here"));
}

void compare_git(const RecordedLaunch& launch, const Path& directory,
                 const std::string& export_command, Messages& changes) {
  const std::string commit = launch.text("git", "commit");
  if (commit.empty()) return;
  const agent::GitQuery git(directory);
  const std::optional<GitState> state = git.state();
  add_change(changes, "the commit", commit, state ? state->commit : "");
  const store::LoggedFile* const stored = launch.file(store::git_patch_name);
  const std::string patch = state ? git.patch() : "";
  if (stored == nullptr && !patch.empty())
    changes.emplace_back("there are uncommitted changes here, and the experiment recorded none");
  if (stored == nullptr || launch.is_stored_as(patch, *stored)) return;
  changes.push_back(concat("its uncommitted patch is not the one here; on a clean checkout: ",
                           export_command, store::git_patch_name, " | git apply"));
}

void compare_script(const RecordedLaunch& launch, const std::string& export_command,
                    Messages& changes) {
  const Json script = launch.details.value("script", Json());
  const Path file = script.is_string() ? script.get<std::string>() : "";
  const store::LoggedFile* const stored = launch.file(file.filename());
  if (stored == nullptr || !launch.has_changed(file, *stored)) return;
  changes.push_back(concat("the script ", file, " has changed or is gone; the one that ran: ",
                           export_command, store::shell_quote(stored->label.name)));
}

void compare_packages(const RecordedLaunch& launch, Messages& changes) {
  constexpr std::size_t named_max = 12;
  const std::vector<std::string> folders = launch.arguments("launch", "package_folders");
  if (folders.empty()) return;
  std::map<std::string, std::string> here =
      agent::installed_packages({folders.begin(), folders.end()});
  Messages found;
  for (const Json& package : launch.details.value("packages", Json::array())) {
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

void compare_data(const RecordedLaunch& launch, const Path& directory, Messages& changes) {
  const Json path = launch.params.value("data.path", Json());
  const Json hash = launch.params.value("data.hash", Json());
  if (!launch.is_of_trainer() || !path.is_string() || !hash.is_string()) return;
  // The command names an artifact by its digest, so it gets the same data or fails.
  if (launch.field("recipe", "artifacts").contains(path.get<std::string>())) return;
  const Path file = directory / store::expand_home(path);
  std::string here;
  try {
    // A pipe cannot be read again.
    if (std::error_code absent; !is_other(file, absent))
      here = trainer::read_data(trainer::find_data(file), [](auto&&... /*block*/) {});
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found) throw;
  }
  add_change(changes, concat("the hash of the data in ", file), hash, here);
}

void compare_machine(const RecordedLaunch& launch, Messages& changes) {
  add_change(changes, "the CPU", launch.text("launch", "cpu"), store::processor_name());
  const Json cores = launch.field("launch", "cores");
  if (cores.is_number() && cores != store::usable_cores()) {
    changes.push_back(concat("it had ", store::dump(cores),
                             " cores for its threads, and there are ", store::usable_cores(),
                             " here"));
  }
  add_change(changes, "Waypost's version", launch.text("launch", "waypost"), WAYPOST_VERSION);
}

}  // namespace

Messages changes_since(const RecordedLaunch& launch, const Path& directory,
                       const std::string& export_command) {
  Messages changes;
  const auto unless_unreadable = [&](std::string_view what, const auto& compare) {
    try {
      compare();
    } catch (const Error& error) {
      changes.push_back(concat(what, " cannot be compared: ", error.what()));
    }
  };
  unless_unreadable("the repository",
                    [&] { compare_git(launch, directory, export_command, changes); });
  compare_script(launch, export_command, changes);
  unless_unreadable("the packages", [&] { compare_packages(launch, changes); });
  unless_unreadable("the data", [&] { compare_data(launch, directory, changes); });
  compare_machine(launch, changes);
  return changes;
}

}  // namespace waypost::cli
