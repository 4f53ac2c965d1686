#include "store/read/store.hpp"

#include <waypost/error.hpp>

#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/format/file_names.hpp"
#include "store/read/experiment.hpp"
#include "store/read/metadata.hpp"
#include "store/read/series_names.hpp"

namespace waypost::store {
namespace {

Path locate(const Path& chosen, const Settings& settings) {
  Path root = chosen;
  if (root.empty()) root = get_env("WAYPOST_STORE");
  if (root.empty()) root = settings.get("comet", "offline_directory");
  if (root.empty()) root = ".waypost";
  root = expand_home(root);
  std::error_code error;
  const Path absolute = std::filesystem::absolute(root, error);
  if (error) {
    throw Error(ErrorKind::io, concat("cannot find the store ", root, ": the current directory is ",
                                      "gone; give an absolute path"));
  }
  // Not `lexically_normal`: what ".." means after a link is the filesystem's to say.
  Path tidy;
  for (const Path& part : absolute) {
    if (!part.empty() && part != ".") tidy /= part;
  }
  return tidy;
}

std::string name_or_empty(const Path& folder) {
  try {
    return Metadata(Experiment(folder).history()).name;
  } catch (const std::exception& error) {
    if (lacks_descriptors(error)) throw;
    return {};  // An unreadable experiment must not keep the others from being found.
  }
}

}  // namespace

Store::Store(const Path& chosen, const Settings& settings) : root_(locate(chosen, settings)) {}

std::string Store::option() const { return "--store " + shell_quote(root_.native()); }

void Store::create() const {
  if (make_folders(root_)) write_synced(root_ / ".gitignore", "*\n");
}

void Store::require() const {
  if (is_present(root_)) return;
  throw Error(ErrorKind::not_found,
              concat("there is no store at ", root_, "; name one with --store or WAYPOST_STORE"));
}

bool Store::has(std::string_view key) const {
  if (is_present(folder_of(key))) return true;
  if (!is_present(root_)) return false;
  File::open_to_read(root_);  // NFS may remember that the name was absent; this makes it ask again.
  return is_present(folder_of(key));
}

std::vector<std::string> Store::keys() const {
  std::vector<std::string> names = list_folder(root_);
  std::erase_if(names, [](const std::string& name) { return !is_key(name); });
  return names;
}

std::string Store::resolve(std::string_view reference,
                           const std::function<NamedKeys()>& list_names) const {
  require();
  if (is_key(reference) && has(reference)) return std::string(reference);
  NamedKeys named = list_names ? list_names() : NamedKeys();
  std::vector<std::string> by_prefix;
  for (const std::string& key : reference.empty() ? std::vector<std::string>() : keys()) {
    if (!list_names) named.emplace(name_or_empty(folder_of(key)), key);
    if (key.starts_with(reference)) by_prefix.push_back(key);
  }
  std::vector<std::string> matches;
  std::set<std::string> names;
  for (const auto& [name, key] : named) {
    if (name.empty()) continue;
    names.insert(name);
    if (name == reference) matches.push_back(key);
  }
  const bool is_name = !matches.empty();
  if (!is_name) matches = by_prefix;
  if (matches.size() == 1) return matches.front();
  if (matches.empty()) {
    throw Error(ErrorKind::not_found, concat("no experiment in ", root_, " has the key or name ",
                                             in_quotes(reference), "; `waypost ls ", option(),
                                             "` lists them", suggestion_for(reference, names)));
  }
  throw Error(ErrorKind::invalid, concat(in_quotes(reference), " fits ", matches.size(),
                                         " experiments, such as ", matches[0], " and ", matches[1],
                                         is_name ? "; give its key" : "; give more of the key"));
}

std::string Store::resolve_or_accept(std::string_view reference) const {
  if (is_key(reference)) return std::string(reference);
  try {
    return resolve(reference);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found) throw;
    throw Error(ErrorKind::not_found, concat(in_quotes(reference), " is no experiment in ", root_,
                                             ", and a new key has 32 to 50 ",
                                             "letters and digits; make one with $(waypost key ",
                                             shell_quote(reference.substr(0, 80)), ")"));
  }
}

}  // namespace waypost::store
