#include "store/read/series_names.hpp"

#include <array>
#include <map>

#include <waypost/error.hpp>

#include "store/base/text.hpp"

namespace waypost::store {
namespace {

std::string qualified_name(std::string_view name, std::string_view context) {
  return concat(name, "@", context);
}

/// Returns text such as "'a', 'b' or 'c'".
std::string list_of_names(const std::set<std::string>& names, std::string_view conjunction) {
  constexpr std::size_t listed_max = 6;
  std::string text;
  std::size_t count = 0;
  for (const std::string& name : names) {
    if (count == listed_max) return concat(text, conjunction, names.size() - count, " more");
    if (++count > 1) text += count == names.size() ? conjunction : ", ";
    text += in_quotes(name);
  }
  return text;
}

}  // namespace

std::string label_of(const SeriesKey& key) {
  return key.context.empty() ? key.name : concat(key.context, "/", key.name);
}

std::string with_rank(std::string_view name, int rank) { return concat("rank", rank, "/", name); }

std::vector<NamedSeries> named_series(const History& history) {
  std::vector<NamedSeries> all;
  all.reserve(history.series.size());
  // How many different series each spelling could mean.
  std::map<std::string, int> uses;
  for (const auto& [key, chunks] : history.series) {
    const bool is_lowest_rank =
        all.empty() || all.back().key.name != key.name || all.back().key.context != key.context;
    all.push_back({key, label_of(key)});
    ++uses[is_lowest_rank ? all.back().name : with_rank(all.back().name, key.rank)];
  }
  for (NamedSeries& one : all) {
    if (uses[one.name] > 1) one.name = qualified_name(one.key.name, one.key.context);
  }
  return all;
}

SeriesLookup::SeriesLookup(std::string text, std::optional<int> rank)
    : text_(std::move(text)), rank_(rank) {}

SeriesLookup::Fit SeriesLookup::fit_of(const SeriesKey& key, const std::string& name) const {
  if (rank_.value_or(key.rank) != key.rank || text_.find(key.name) == std::string::npos)
    return Fit::none;
  const auto is = [&](const std::string& spelling) {
    return text_ == spelling || text_ == with_rank(spelling, key.rank);
  };
  if (is(name)) return Fit::own_name;
  if (is(label_of(key)) || is(qualified_name(key.name, key.context))) return Fit::other_spelling;
  return is(key.name) ? Fit::without_context : Fit::none;
}

bool SeriesLookup::record_fit(Fit fit, std::set<std::string> names) {
  if (fit == Fit::none) return false;
  if (fit == Fit::without_context) {
    if (!has_full_name_) meanings_.merge(names);
    return false;
  }
  const bool changes_meaning = !has_full_name_ && !meanings_.empty();
  if (changes_meaning) meanings_.clear();
  has_full_name_ = true;
  if (names.size() > 1) meanings_.merge(names);
  return changes_meaning;
}

void SeriesLookup::require() const {
  if (!is_known()) {
    throw Error(ErrorKind::not_found,
                concat("there is no metric ", in_quotes(text_),
                       rank_ ? concat(" of rank ", *rank_) : "", suggestion_for(text_, seen_)));
  }
  if (meanings_.size() > 1) {
    throw Error(ErrorKind::invalid, concat(in_quotes(text_), " may mean ",
                                           list_of_names(meanings_, " or "), "; name one in full"));
  }
}

SeriesKey find_series(const History& history, std::string_view name,
                      std::optional<std::string_view> context, std::optional<int> rank) {
  std::vector<NamedSeries> all = named_series(history);
  if (context)
    std::erase_if(all, [&](const NamedSeries& one) { return one.key.context != *context; });
  if (context && all.empty() && !context->empty())
    throw Error(ErrorKind::not_found, "no metric has the context " + in_quotes(*context));
  SeriesLookup lookup(std::string(name), rank);
  lookup.consider(all);
  lookup.require();
  return lookup.find(all).front()->key;
}

std::optional<Better> direction_of(std::string_view name) {
  constexpr std::array lower{"loss", "err", "error", "perplexity", "ppl", "nll", "bpb",
                             "bpc",  "mse", "mae",   "rmse",       "wer", "cer", "fid"};
  constexpr std::array higher{"acc", "accuracy", "auc",       "auroc",  "bleu",   "rouge", "map",
                              "iou", "miou",     "precision", "recall", "reward", "return"};
  std::string words = concat(" ", lower_case(name), " ");
  std::ranges::replace_if(
      words, [](char character) { return character < 'a' || character > 'z'; }, ' ');
  const auto has = [&](const char* word) {
    return words.find(concat(" ", word, " ")) != std::string::npos;
  };
  const bool says_lower = std::ranges::any_of(lower, has);
  // `top1` and `f1` are scores, but `top1_error` is an error.
  const bool says_higher =
      std::ranges::any_of(higher, has) || (!says_lower && (has("top") || has("f")));
  // "Negative" may be a sign, as "neg" is in scikit-learn, or a kind of example.
  if (says_lower == says_higher || has("negative")) return std::nullopt;
  return says_higher != has("neg") ? Better::higher : Better::lower;
}

const Json* find_nested(const Json& value, std::string_view dotted_name) {
  // A key may itself have dots, so every split is tried, from the longest key.
  for (std::size_t end = dotted_name.size(); end != 0 && end != std::string_view::npos;
       end = dotted_name.rfind('.', end - 1)) {
    const std::string head(dotted_name.substr(0, end));
    const std::size_t index = parse_number<std::size_t>(head).value_or(value.size());
    const Json* found = value.contains(head) ? &value.at(head) : nullptr;
    if (value.is_array() && index < value.size()) found = &value.at(index);
    if (found != nullptr && end < dotted_name.size())
      found = find_nested(*found, dotted_name.substr(end + 1));
    if (found != nullptr) return found;
  }
  return nullptr;
}

std::string suggestion_for(std::string_view name, const std::set<std::string>& known) {
  const std::string wanted = lower_case(name);
  std::size_t least = (2 * std::max<std::size_t>(wanted.size() / 2, 1)) + 1;
  std::set<std::string> nearest;
  for (const std::string& candidate : known) {
    const std::string text = lower_case(candidate);
    const std::string last_part = text.substr(text.find_last_of("/.") + 1);
    // A name that is near as a whole comes before one whose last part is as near.
    const std::size_t distance =
        std::min(2 * edit_distance(wanted, text), (2 * edit_distance(wanted, last_part)) + 1);
    if (distance < least) nearest.clear();
    if (distance <= least) nearest.insert(candidate);
    least = std::min(least, distance);
  }
  if (!nearest.empty()) return concat("; did you mean ", list_of_names(nearest, " or "), "?");
  return known.empty() ? "" : "; the names are " + list_of_names(known, " and ");
}

}  // namespace waypost::store
