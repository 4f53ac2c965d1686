#include "tools/query/ls_columns.hpp"

#include <algorithm>
#include <array>

#include "store/base/text.hpp"
#include "store/index/disk_usage.hpp"
#include "tools/query/upload_annotator.hpp"

namespace waypost::query {
namespace {

using store::AttemptSummary;
using store::Summary;

FieldValue text_or_absent(const std::string& text) {
  return text.empty() ? FieldValue(std::monostate()) : text;
}

/// Returns the attempt that says where the experiment last ran: in the last training launch, the
/// first one that ended as the experiment did.
const AttemptSummary& representative_attempt(const Summary& summary) {
  static const AttemptSummary none;
  const auto found = std::ranges::max_element(summary.attempts, {}, [&](const AttemptSummary& one) {
    return std::tuple(one.role == Role::training, one.launch, one.state == summary.state);
  });
  return found == summary.attempts.end() ? none : *found;
}

FieldValue tags_of(const Summary& summary) {
  std::string text;
  for (const std::string& tag : summary.tags) text += concat(text.empty() ? "" : ",", tag);
  return text_or_absent(text);
}

FieldValue highest_step(const Summary& summary) {
  std::optional<std::int64_t> step;
  for (const store::MetricSummary& metric : summary.metrics)
    step = std::max(step, metric.last_step);
  return step ? FieldValue(static_cast<double>(*step)) : std::monostate();
}

/// Returns the time during which any attempt ran. The time between launches is left out, since that
/// is mostly spent in the scheduler's queue.
FieldValue duration_of(const Summary& summary) {
  std::int64_t total_ms = 0;
  std::int64_t counted_until = 0;
  for (const AttemptSummary& one : summary.attempts) {
    total_ms +=
        std::max<std::int64_t>(0, one.last_seen_ms - std::max(one.started_ms, counted_until));
    counted_until = std::max(counted_until, one.last_seen_ms);
  }
  return Seconds{total_ms / 1000};
}

FieldValue size_of(const Summary& summary) {
  return static_cast<double>(store::UsageMeter().measure(summary.folder).total().bytes);
}

/// The table of columns. A name must need no escaping in JSON.
constexpr auto builtin_columns = std::to_array<BuiltinColumn>({
    {"key", [](const Summary& one) -> FieldValue { return one.key; }},
    {"name", [](const Summary& one) { return text_or_absent(one.name); }},
    {"project", [](const Summary& one) { return text_or_absent(one.project); }},
    {"state",
     [](const Summary& one) -> FieldValue { return std::string(store::name_of(one.state)); }},
    {"health",
     [](const Summary& one) -> FieldValue { return std::string(name_of(one.health.kind)); }, true},
    {"tags", tags_of},
    {"note", [](const Summary& one) { return text_or_absent(one.note); }, true},
    {"archived",
     [](const Summary& one) -> FieldValue { return one.is_archived ? "true" : "false"; }},
    {"size", size_of, true},
    {"created", [](const Summary& one) -> FieldValue { return Timestamp{one.created_ms}; }},
    {"last_seen", [](const Summary& one) -> FieldValue { return Timestamp{one.last_seen_ms}; }},
    {"duration", duration_of},
    {"step", highest_step},
    {"attempts",
     [](const Summary& one) -> FieldValue { return static_cast<double>(one.attempts.size()); }},
    {"job",
     [](const Summary& one) {
       return text_or_absent(store::job_number(representative_attempt(one).slurm_job));
     }},
    {"host", [](const Summary& one) { return text_or_absent(representative_attempt(one).host); }},
    {"error", [](const Summary& one) { return text_or_absent(store::last_line_of(one.error)); }},
    {"unsent",
     [](const Summary& one) -> FieldValue { return unsent_in_brief(upload_status_of(one)); }},
});

}  // namespace

std::vector<std::string> builtin_column_names() {
  std::vector<std::string> names;
  names.reserve(builtin_columns.size());
  for (const BuiltinColumn& column : builtin_columns) names.emplace_back(column.name);
  return names;
}

const BuiltinColumn* find_builtin_column(std::string_view name) {
  const auto* const found = std::ranges::find(builtin_columns, name, &BuiltinColumn::name);
  return found == builtin_columns.end() ? nullptr : found;
}

std::string json_text_of(const FieldValue& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return store::dump(*text);
  if (const auto* number = std::get_if<double>(&value)) return store::json_number(*number);
  if (const auto* time = std::get_if<Timestamp>(&value)) return std::to_string(time->ms);
  if (const auto* seconds = std::get_if<Seconds>(&value)) return std::to_string(seconds->count);
  return "null";
}

Json builtin_columns_json(const Summary& summary) {
  std::string members;
  for (const BuiltinColumn& column : builtin_columns) {
    if (column.value_of != size_of)
      members += concat(",\"", column.name, "\":", json_text_of(column.value_of(summary)));
  }
  return store::parse_stored_json(concat("{", members.substr(1), "}"));
}

}  // namespace waypost::query
