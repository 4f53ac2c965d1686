#include "tools/query/field.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cmath>

#include <waypost/error.hpp>

#include "store/base/text.hpp"
#include "store/read/health.hpp"

namespace waypost::query {
namespace {

using Kind = Field::Kind;

Kind best_kind_of(const std::string& name) {
  if (const std::optional<store::Better> better = store::direction_of(name))
    return better == store::Better::lower ? Kind::min : Kind::max;
  throw Error(ErrorKind::invalid,
              concat("the name ", store::in_quotes(name),
                     " does not say whether higher is better; use min: or max: in place of best:"));
}

/// Returns whether a number is written with a zero that no program would print, as in the version
/// "1.10" or the shard "007". Such text is a label, and keeps its spelling.
bool has_needless_zero(std::string_view number) {
  if (number.size() > 1 && number[0] == '0' && std::isdigit(number[1]) != 0) return true;
  return number.find('.') != std::string_view::npos && number.ends_with('0') &&
         !number.ends_with(".0") && number.find_first_of("eE") == std::string_view::npos;
}

/// Returns a parameter's value as JSON text. The name may lead into a list, as `layers.1.width`
/// does.
std::optional<std::string> parameter_json(const store::Summary& summary, const std::string& name) {
  for (std::size_t end = name.size(); end != 0 && end != std::string::npos;
       end = name.rfind('.', end - 1)) {
    const std::string head = name.substr(0, end);
    const auto found = std::ranges::lower_bound(summary.params, head, {}, &store::Parameter::name);
    if (found == summary.params.end() || found->name != head) continue;
    if (end == name.size()) return found->json;
    const Json whole = store::parse_stored_json(found->json);
    if (const Json* const part = store::find_nested(whole, name.substr(end + 1)))
      return store::dump(*part);
  }
  return std::nullopt;
}

/// Returns where the comparison operator starts, or `npos`.
std::size_t relation_at(std::string_view text) {
  const std::size_t at = text.find_first_of("<>=");
  return at != std::string_view::npos && at > 0 && text.substr(at - 1).starts_with("!=") ? at - 1
                                                                                         : at;
}

Field tested_field(std::string_view condition, Kind bare) {
  const std::string name(store::trim(condition.substr(0, relation_at(condition))));
  return Field(name == "tag" && bare == Kind::any ? "tags" : name, bare);
}

/// A state and a health have fixed words, and a misspelt one would match nothing in silence.
std::string checked_words(std::string_view column, const std::string& operand) {
  if (column != "state" && column != "health") return operand;
  std::string words = store::lower_case(operand);
  for (const std::string_view word : store::split(words)) {
    if (column == "state") {
      store::parse_state(word);
    } else if (std::ranges::count(store::health_names, word) == 0) {
      throw Error(ErrorKind::invalid, concat(store::in_quotes(word), " is no health; use ",
                                             "ok, diverged, stalled or disk_full"));
    }
  }
  return words;
}

}  // namespace

Field::Field(std::string text, Kind bare) : text_(std::move(text)), name_(text_), kind_(bare) {
  for (const char* const sign : {"@best:", "@min:", "@max:"}) {
    const std::size_t at = name_.find(sign);
    if (at == std::string::npos || text_.starts_with("param:") || bare == Kind::param) continue;
    other_.emplace_back(name_.substr(at + 1));
    name_.erase(at);
    kind_ = Kind::last;
  }
  const std::string prefix = other_.empty() ? text_.substr(0, text_.find(':') + 1) : "";
  constexpr std::array<std::pair<std::string_view, Kind>, 6> prefixes{{{"run:", Kind::builtin},
                                                                       {"param:", Kind::param},
                                                                       {"last:", Kind::last},
                                                                       {"min:", Kind::min},
                                                                       {"max:", Kind::max},
                                                                       {"best:", Kind::any}}};
  for (const auto& [word, kind] : prefixes) {
    if (prefix != word) continue;
    name_.erase(0, prefix.size());
    kind_ = kind == Kind::any ? best_kind_of(name_) : kind;
  }
  if (name_.empty())
    throw Error(ErrorKind::invalid, concat(store::in_quotes(text_), " lacks a name"));
  if (kind_ == Kind::any || kind_ == Kind::builtin) builtin_ = find_builtin_column(name_);
  if (builtin_ != nullptr && !builtin_->yields) kind_ = Kind::builtin;
  if (kind_ == Kind::builtin && builtin_ == nullptr) {
    const std::vector<std::string> names = builtin_column_names();
    throw Error(ErrorKind::invalid,
                concat("there is no column ", store::in_quotes(name_),
                       store::suggestion_for(name_, {names.begin(), names.end()})));
  }
  metric_ = store::SeriesLookup(name_);
}

FieldValue Field::parameter_of(const store::Summary& summary) const {
  const std::optional<std::string> json = parameter_json(summary, name_);
  if (!json) return std::monostate();
  const bool is_string = json->starts_with('"');
  const std::string text = is_string ? store::parse_stored_json(*json).get<std::string>() : *json;
  // Some frameworks log every value as text. A long integer, such as a seed, keeps its digits.
  const std::optional<double> number = store::parse_number<double>(text);
  const bool is_label = is_string && has_needless_zero(text);
  return number && std::abs(*number) < 9e15 && !is_label ? FieldValue(*number) : text;
}

FieldValue Field::metric_of(const store::Summary& summary) const {
  const std::vector<const store::MetricSummary*> ranks = metric_.find(summary.metrics);
  if (ranks.empty()) return std::monostate();
  const store::MetricSummary* const found = ranks.front();
  if (!other_.empty()) return at_extreme_of_other(summary, found->key);
  std::optional<double> number = found->last;
  if (kind_ == Kind::min || kind_ == Kind::max) {
    number = kind_ == Kind::min ? found->minimum : found->maximum;
  } else if (found->last_text) {
    return *found->last_text;
  }
  return number ? FieldValue(*number) : std::monostate();
}

FieldValue Field::at_extreme_of_other(const store::Summary& summary,
                                      const store::SeriesKey& key) const {
  const Field& other = other_.front();
  const std::optional<double> extreme = amount_of(other.of(summary));
  if (!extreme || std::isnan(*extreme)) return extreme ? FieldValue(*extreme) : std::monostate();
  const store::MetricSummary& deciding = *other.metric_.find(summary.metrics).front();
  store::Experiment experiment(summary.folder);
  // A series that is ordered by epoch is matched by its epochs, and any other by its steps.
  const auto position_of = [&](const store::Point& point) {
    return std::pair(
        deciding.ordering == store::Ordering::epoch ? point.epoch : static_cast<double>(point.step),
        point.has(store::has_step));
  };
  store::OrderedPoints points(experiment.cursor(deciding.key));
  const store::Point* best = points.next();
  while (best != nullptr && (best->has(store::is_text) || best->value != *extreme))
    best = points.next();
  FieldValue value = std::monostate();
  store::OrderedPoints own(experiment.cursor(key));
  for (const store::Point* point = nullptr; best != nullptr && (point = own.next()) != nullptr;) {
    if (!point->has(store::is_text) && position_of(*point) == position_of(*best))
      value = point->value;
  }
  return value;
}

bool Field::has_diverged(const store::Summary& summary) const {
  if (source_ != Source::metric) return false;
  if (!other_.empty() && other_.front().has_diverged(summary)) return true;
  const std::vector<const store::MetricSummary*> ranks = metric_.find(summary.metrics);
  if (ranks.empty() || !ranks.front()->last) return false;
  const store::MetricSummary& own = *ranks.front();
  return has_blown_up(own.name, *own.last, own.minimum.value_or(0), own.maximum.value_or(0));
}

std::optional<store::Better> Field::better() const {
  if (kind_ == Kind::min) return store::Better::lower;
  if (kind_ == Kind::max) return store::Better::higher;
  return source_ == Source::metric ? store::direction_of(name_) : std::nullopt;
}

bool Field::consider(const store::Summary& summary) {
  if (kind_ == Kind::builtin || source_ == Source::parameter) return false;
  const Source before = source_;
  bool is_other_metric = kind_ != Kind::param && metric_.consider(summary.metrics);
  for (Field& other : other_) is_other_metric |= other.consider(summary);
  if (metric_.is_known()) source_ = Source::metric;
  if (kind_ == Kind::any || kind_ == Kind::param) {
    const FieldValue value = parameter_of(summary);
    if (std::holds_alternative<std::string>(value))
      source_ = std::max(source_, kind_ == Kind::any ? Source::text_parameter : Source::parameter);
    if (std::holds_alternative<double>(value)) source_ = Source::parameter;
    for (const store::Parameter& parameter : summary.params) {
      if (source_ == Source::none) parameters_.insert(parameter.name);
    }
  }
  return is_other_metric || ((before != Source::none || builtin_ != nullptr) && before != source_);
}

bool Field::is_known() const { return builtin_ != nullptr || source_ != Source::none; }

void Field::require() const {
  for (const Field& other : other_) other.require();
  if (source_ == Source::metric) metric_.require();
  if (is_known()) return;
  std::set<std::string> known = parameters_;
  known.insert(metric_.seen().begin(), metric_.seen().end());
  if (kind_ == Kind::any)
    std::ranges::copy(builtin_column_names(), std::inserter(known, known.end()));
  std::string_view what = kind_ == Kind::param ? "parameter" : "metric";
  if (kind_ == Kind::any) what = "column, parameter or metric";
  throw Error(ErrorKind::not_found, concat("there is no ", what, " ", store::in_quotes(name_),
                                           store::suggestion_for(name_, known)));
}

FieldValue Field::of(const store::Summary& summary) const {
  if (!column_name().empty()) return builtin_->value_of(summary);
  if (source_ == Source::none) return std::monostate();
  return source_ == Source::metric ? metric_of(summary) : parameter_of(summary);
}

Condition::Condition(std::string_view text, Kind bare) : field_(tested_field(text, bare)) {
  const std::string_view rest = text.substr(std::min(relation_at(text), text.size()));
  relation_ = rest.substr(0, rest.size() > 1 && rest[1] == '=' ? 2 : 1);
  operand_ = store::trim(rest.substr(relation_.size()));
  number_ = store::parse_number<double>(operand_);
  if (relation_.find_first_of("<>") == 0 && field_.column_name() == "tags")
    throw Error(ErrorKind::invalid, "tags are compared only with = and !=");
  if (relation_.find_first_of("<>") == 0 && !number_) {
    throw Error(
        ErrorKind::invalid,
        concat(store::in_quotes(text), " needs a number like 0.5 or 1e-3 after its ", relation_));
  }
  if (operand_.find_first_of("*?") == std::string::npos)
    operand_ = checked_words(field_.column_name(), operand_);
}

bool Condition::is_among_operands(const FieldValue& value) const {
  std::vector<std::string_view> operands = store::split(operand_);
  operands.emplace_back(operand_);
  return std::ranges::any_of(operands, [&](std::string_view operand) {
    if (const auto* const text = std::get_if<std::string>(&value)) {
      const bool is_flag = *text == "true" || *text == "false";
      return matches_pattern(is_flag ? store::lower_case(operand) : std::string(operand), *text);
    }
    const std::optional<double> own = amount_of(value);
    const std::optional<double> other = store::parse_number<double>(operand);
    return own && other && (*own == *other || (std::isnan(*own) && std::isnan(*other)));
  });
}

bool Condition::holds_for(const store::Summary& summary) const {
  if (field_.column_name() == "tags" && !relation_.empty()) {
    const auto fits = [&](const std::string& tag) { return is_among_operands(tag); };
    return std::ranges::any_of(summary.tags, fits) != (relation_ == "!=");
  }
  const FieldValue value = field_.of(summary);
  if (std::holds_alternative<std::monostate>(value)) return false;
  if (relation_.empty()) return true;
  if (relation_.starts_with('<') || relation_.starts_with('>')) {
    const std::optional<double> amount = amount_of(value);
    return amount && ((relation_.ends_with('=') && amount == number_) ||
                      (relation_.starts_with('<') ? amount < number_ : amount > number_));
  }
  return is_among_operands(value) != (relation_ == "!=");
}

bool has_blown_up(std::string_view name, double last, double lowest, double highest) {
  if (!std::isfinite(last)) return true;
  const bool is_far_above =
      (last > 100 * lowest && last == highest) || last > 1000 * std::max(lowest, 1.0);
  return lowest > 0 && is_far_above && store::direction_of(name) == store::Better::lower;
}

std::optional<double> amount_of(const FieldValue& value) {
  if (const auto* const number = std::get_if<double>(&value)) return *number;
  if (const auto* const time = std::get_if<Timestamp>(&value)) return static_cast<double>(time->ms);
  if (const auto* const span = std::get_if<Seconds>(&value))
    return static_cast<double>(span->count);
  const auto* const text = std::get_if<std::string>(&value);
  return text == nullptr ? std::nullopt : store::parse_number<double>(*text);
}

bool matches_pattern(const std::string& pattern, const std::string& text) {
  return pattern == text || (pattern.find_first_of("*?") != std::string::npos &&
                             fnmatch(pattern.c_str(), text.c_str(), FNM_NOESCAPE) == 0);
}

}  // namespace waypost::query
