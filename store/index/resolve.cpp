// Finds the experiment that a user means by a key, a name or the start of a key. These two members
// of `Store` (store/index/store.hpp) are defined here because the names come from the index.
#include <algorithm>

#include <waypost/error.hpp>

#include "store/base/text.hpp"
#include "store/index/index.hpp"

namespace waypost::store {

std::string Store::resolve(std::string_view reference) const {
  require();
  if (is_key(reference) && has(reference)) return std::string(reference);
  std::vector<std::string> matches;
  std::set<std::string> names;
  for_each_summary(*this, [&](const Summary& summary) {
    if (summary.name.empty()) return;
    names.insert(summary.name);
    if (summary.name == reference) matches.push_back(summary.key);
  });
  const bool is_name = !matches.empty();
  if (!is_name && !reference.empty()) {
    // These come from the folder, so that an experiment which cannot be opened is found too.
    matches = keys();
    std::erase_if(matches, [&](const std::string& key) { return !key.starts_with(reference); });
  }
  std::ranges::sort(matches);
  if (matches.size() == 1) return matches.front();
  if (matches.empty()) {
    throw Error(ErrorKind::not_found, concat("no experiment in ", root_, " has the key or name ",
                                             in_quotes(reference), "; `waypost ls ", option(),
                                             "` lists them", suggestion_for(reference, names)));
  }
  throw Error(ErrorKind::invalid,
              concat(in_quotes(reference), " fits ", matches.size(), " experiments, such as ",
                     matches[0], " and ", matches[1],
                     is_name ? "; name one of them by its key" : "; give more of the key"));
}

std::string Store::resolve_or_accept(std::string_view reference) const {
  if (is_key(reference)) return std::string(reference);
  try {
    return resolve(reference);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found) throw;
    throw Error(ErrorKind::not_found, concat(in_quotes(reference), " is not an experiment in ",
                                             root_, ", and a new key has 32 to 50 ",
                                             "letters and digits; make one with $(waypost key ",
                                             shell_quote(reference.substr(0, 80)), ")"));
  }
}

}  // namespace waypost::store
