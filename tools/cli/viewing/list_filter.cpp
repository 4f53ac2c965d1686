#include "tools/cli/viewing/list_filter.hpp"

#include <algorithm>

#include "store/base/text.hpp"
#include "tools/cli/selection.hpp"
#include "tools/query/filter.hpp"
#include "tools/query/upload_annotator.hpp"

namespace waypost::cli {

ListFilter::ListFilter(const ListArguments& arguments) : arguments_(&arguments) {
  for (const std::string& word : split_at_commas(arguments.states))
    states_.push_back(store::parse_state(store::lower_case(word)));
  for (const std::string& text : arguments.params)
    conditions_.emplace_back(text, query::Field::Kind::param);
  for (const std::string& text : arguments.metrics)
    conditions_.emplace_back(text, query::Field::Kind::last);
  std::ranges::move(parse_where(arguments.where), std::back_inserter(conditions_));
  takes_archived_ = arguments.with_archived || query::asks_for_archived(conditions_);
}

bool ListFilter::is_candidate(const store::Summary& summary) const {
  const auto is_among = [](const std::vector<std::string>& patterns, const std::string& text) {
    return patterns.empty() || std::ranges::any_of(patterns, [&](const std::string& pattern) {
             return query::matches_pattern(pattern, text);
           });
  };
  const auto has_tag = [&](const std::string& pattern) {
    return std::ranges::any_of(
        summary.tags, [&](const std::string& tag) { return query::matches_pattern(pattern, tag); });
  };
  return (takes_archived_ || !summary.is_archived) &&
         (states_.empty() || std::ranges::count(states_, summary.state) > 0) &&
         is_among(arguments_->projects, summary.project) &&
         is_among(arguments_->names, summary.name) &&
         (!arguments_->only_unsent ||
          query::upload_status_of(summary).stage != query::UploadStatus::Stage::all) &&
         std::ranges::all_of(arguments_->tags, has_tag);
}

bool ListFilter::meets_conditions(const store::Summary& summary) const {
  return std::ranges::all_of(
      conditions_, [&](const query::Condition& condition) { return condition.holds_for(summary); });
}

}  // namespace waypost::cli
