#include "tools/cli/selection.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/format/file_names.hpp"
#include "store/index/resolve.hpp"
#include "store/read/labels.hpp"
#include "store/read/series_order.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/query/filter.hpp"

namespace waypost::cli {
namespace {

/// An experiment that cannot be opened may meet the conditions too, so the choice would be a guess.
std::vector<std::string> keys_that_meet(const store::Store& store,
                                        std::vector<query::Condition> conditions) {
  query::Matches matches;
  try {
    matches = query::find_matches(store, std::move(conditions));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::io) throw;
    throw UsageError(error.what());
  }
  if (matches.failures.empty()) return std::move(matches.keys);
  throw Error(ErrorKind::damaged,
              concat("the filter cannot be applied to ", matches.failures.front(),
                     "; move that experiment out of the store, or name the others by their keys"));
}

/// With `has_other_words`, only the first word may be a pattern, since later ones may be metrics.
std::vector<std::string> with_patterns_expanded(const std::string& store_path,
                                                const std::vector<std::string>& typed,
                                                bool has_other_words) {
  std::vector<std::string> references;
  for (const std::string& word : typed) {
    std::vector<std::string> keys;
    if (word.find_first_of("*?") != std::string::npos && (!has_other_words || references.empty())) {
      const store::Store store(store_path, store::Settings());
      if (store::is_present(store.root()) && !store::Resolver(store).is_exact(word))
        keys = keys_that_meet(store, {{"name=" + word, query::Field::Kind::any}});
    }
    if (keys.empty()) keys.push_back(word);
    references.insert(references.end(), keys.begin(), keys.end());
  }
  return references;
}

}  // namespace

void warn_of_renamed_experiments(const store::Store& store) {
  store::for_each_name(store.root(), [&](std::string_view name) {
    std::error_code unreadable;
    if (store::is_key(store::owner_of(name)) ||
        !std::filesystem::exists(store.root() / name / store::experiment_document, unreadable)) {
      return;
    }
    print_error(concat(store.root() / name,
                       " is left out: an experiment's folder must be named by its key"));
  });
}

store::Store existing_store(const std::string& path) {
  store::Store found(path, store::Settings());
  found.require();
  const Path& root = found.root();
  const bool is_one_too_deep = store::is_key(root.filename().native()) &&
                               store::is_present(root / store::experiment_document);
  if (is_one_too_deep || (store::is_present(root / ".waypost") && found.keys().empty())) {
    const store::Store meant(is_one_too_deep ? root.parent_path() : root / ".waypost",
                             store::Settings());
    throw Error(ErrorKind::not_found, concat(root, " is not a store; try ", meant.option()));
  }
  return found;
}

std::vector<std::string> select_keys(const store::Store& store,
                                     const std::vector<std::string>& references, NewKeys new_keys) {
  if (references.empty()) {
    warn_of_renamed_experiments(store);
    return store.keys();
  }
  store::Resolver resolver(store);
  std::set<std::string> seen;
  std::vector<std::string> keys;
  for (const std::string& reference : references) {
    const bool is_accepted = new_keys == NewKeys::accepted && store::is_key(reference);
    std::string key = is_accepted ? reference : resolver.resolve(reference);
    if (seen.insert(key).second) keys.push_back(std::move(key));
  }
  return keys;
}

std::vector<query::Condition> parse_where(const std::vector<std::string>& filters) {
  std::vector<query::Condition> conditions;
  try {
    for (const std::string& filter : filters)
      std::ranges::move(query::parse_filter(filter), std::back_inserter(conditions));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  return conditions;
}

query::Comparison compare_as_typed(const store::Store& store,
                                   const query::ComparisonRequest& request) {
  static bool has_hinted = false;  // `plot --follow` compares again at each change.
  try {
    query::Comparison comparison = query::compare(store, request);
    const auto is_single = [](const query::Group& group) { return group.keys.size() == 1; };
    if (std::ranges::count(request.group_by, query::all_but_seed) > 0 &&
        comparison.groups.size() > 1 && std::ranges::all_of(comparison.groups, is_single) &&
        !std::exchange(has_hinted, true)) {
      print_error(
          "no two experiments differ only in their seeds; if a parameter in the groups is "
          "no setting, name the others with --group-by");
    }
    return comparison;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid && error.kind() != ErrorKind::not_found) throw;
    throw UsageError(error.what());
  }
}

std::vector<std::string> choose_references(const std::string& store_path, const Chooser& chooser,
                                           const std::vector<std::string>& typed) {
  std::vector<query::Condition> conditions = parse_where(chooser.where);
  for (const std::string& tag : chooser.tags)
    conditions.emplace_back("tag=" + tag, query::Field::Kind::any);
  std::vector<std::string> references =
      chooser.expands_patterns ? with_patterns_expanded(store_path, typed, chooser.has_other_words)
                               : typed;
  if (conditions.empty()) return references;
  const store::Store store = existing_store(store_path);
  const std::vector<std::string> matches = keys_that_meet(store, std::move(conditions));
  store::Resolver resolver(store);
  std::vector<std::string> chosen;
  std::vector<std::string> other_words;
  for (const std::string& reference : references) {
    try {
      if (std::ranges::count(matches, resolver.resolve(reference)) > 0) chosen.push_back(reference);
    } catch (const Error& error) {
      if (!chooser.has_other_words || error.kind() != ErrorKind::not_found) throw;
      other_words.push_back(reference);
    }
  }
  if (other_words.size() == references.size()) chosen = matches;
  if (chosen.empty())
    throw Error(ErrorKind::not_found, "no experiment meets the filter; `waypost ls` lists them");
  chosen.insert(chosen.end(), other_words.begin(), other_words.end());
  return chosen;
}

bool for_each_experiment(const store::Store& store, const std::vector<std::string>& keys,
                         const std::function<void(store::Experiment&)>& use) {
  bool all_went_well = true;
  for (const std::string& key : keys) {
    try {
      store::Experiment experiment(store.folder_of(key));
      use(experiment);
    } catch (const std::exception& error) {
      print_error(concat(store::experiment_label(store.folder_of(key)), ": ", error.what()));
      all_went_well = false;
    }
  }
  return all_went_well;
}

Path find_folder(const store::Store& store, const std::string& reference) {
  return store.folder_of(store.resolve(reference));
}

std::vector<std::string> split_at_commas(const std::vector<std::string>& lists) {
  std::vector<std::string> items;
  for (const std::string& list : lists) {
    for (const std::string_view item : store::split(list)) items.emplace_back(item);
  }
  return items;
}

store::CheckpointChoice parse_checkpoint_choice(const std::string& word) {
  if (word.empty()) return store::CheckpointChoice::best_and_last;
  if (word == "none") return store::CheckpointChoice::none;
  if (word == "best") return store::CheckpointChoice::best;
  return word == "all" ? store::CheckpointChoice::all : store::CheckpointChoice::last;
}

Path output_file(const Path& typed) {
  const Path file = std::filesystem::weakly_canonical(std::filesystem::absolute(typed));
  if (typed == "-" || !file.has_filename() || (store::is_present(file) && !is_regular_file(file))) {
    throw UsageError(concat(typed, " is a folder or a stream; name a file"));
  }
  if (access(file.parent_path().c_str(), W_OK) != 0)
    store::throw_system_error("write into", file.parent_path());
  return file;
}

int report_problems(const store::Experiment& experiment) {
  const std::vector<std::string> gaps = store::gaps_of(experiment);
  for (const std::string& gap : gaps) print_error(gap);
  return gaps.empty() ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
