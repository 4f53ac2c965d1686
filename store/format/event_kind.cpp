#include "store/format/event_kind.hpp"

#include <algorithm>
#include <array>

#include <waypost/error.hpp>

#include "store/base/check.hpp"
#include "store/secrets/redactor.hpp"

namespace waypost::store {
namespace {

enum class Holds : std::uint8_t { ids, users_text };
/// What a writer whose queue is full does with an event. See `is_control_event`.
enum class IfFull : std::uint8_t { drop, keep };

struct KindRow {
  EventKind kind;
  std::string_view name;
  Holds holds;
  IfFull if_full = IfFull::drop;
};

constexpr auto event_kinds = std::to_array<KindRow>({
    {EventKind::start, "start", Holds::ids, IfFull::keep},
    {EventKind::end, "end", Holds::users_text, IfFull::keep},
    {EventKind::heartbeat, "heartbeat", Holds::ids, IfFull::keep},
    {EventKind::clock, "clock", Holds::ids, IfFull::keep},
    {EventKind::dropped, "dropped", Holds::ids, IfFull::keep},
    {EventKind::disabled, "disabled", Holds::ids},
    {EventKind::import, "import", Holds::ids},
    {EventKind::params, "params", Holds::users_text},
    {EventKind::name, "name", Holds::users_text},
    {EventKind::tags, "tags", Holds::users_text},
    {EventKind::other, "other", Holds::users_text},
    {EventKind::detail, "detail", Holds::users_text},
    {EventKind::text, "text", Holds::users_text},
    {EventKind::output, "output", Holds::users_text},
    {EventKind::html, "html", Holds::users_text},
    {EventKind::file, "file", Holds::users_text},
    {EventKind::link, "link", Holds::users_text},
    {EventKind::alert, "alert", Holds::users_text},
    {EventKind::artifact, "artifact", Holds::users_text, IfFull::keep},
    {EventKind::edit, "edit", Holds::users_text},
    {EventKind::checkpoint, "checkpoint", Holds::ids, IfFull::keep},
    {EventKind::prune, "prune", Holds::ids, IfFull::keep},
    {EventKind::diverged, "diverged", Holds::ids, IfFull::keep},
    {EventKind::rewind, "rewind", Holds::ids, IfFull::keep},
    {EventKind::redact, "redact", Holds::ids},
    {EventKind::secret, "secret", Holds::ids, IfFull::keep},
});

const KindRow& row_of(EventKind kind) {
  const auto* const row = std::ranges::find(event_kinds, kind, &KindRow::kind);
  WAYPOST_CHECK(row != event_kinds.end());
  return *row;
}

}  // namespace

std::optional<EventGroup> group_of(EventKind kind) {
  if (kind == EventKind::file || kind == EventKind::link) return EventGroup::files;
  if (kind == EventKind::output) return EventGroup::output;
  if (kind == EventKind::heartbeat) return EventGroup::heartbeats;
  if (kind == EventKind::text) return EventGroup::texts;
  return std::nullopt;
}

std::string_view name_of(EventGroup group) {
  constexpr std::array<std::string_view, event_groups.size()> names{"files", "output", "heartbeats",
                                                                    "texts"};
  return names.at(static_cast<std::size_t>(group));
}

EventGroup parse_event_group(std::string_view name) {
  for (const EventGroup group : event_groups) {
    if (name_of(group) == name) return group;
  }
  throw Error(ErrorKind::damaged, "a block of events is of an unknown group");
}

std::string_view name_of(EventKind kind) { return row_of(kind).name; }

EventKind parse_event_kind(std::string_view name) {
  const auto* const row = std::ranges::find(event_kinds, name, &KindRow::name);
  return row == event_kinds.end() ? EventKind::unknown : row->kind;
}

bool has_users_text(EventKind kind) {
  return kind != EventKind::unknown && row_of(kind).holds == Holds::users_text;
}

bool is_control_event(EventKind kind) { return row_of(kind).if_full == IfFull::keep; }

void redact_event(Redactor& redactor, EventKind kind, Json& body) {
  // The hashes of configs look random, and the paths that name them may have any word.
  const bool is_config_list = kind == EventKind::detail && body.at("topic") == "configs";
  if (kind == EventKind::artifact) {
    // Its other fields are hashes and checked names, which must stay as they are.
    for (const char* field : {"metadata", "uri"}) {
      if (body.contains(field)) redactor.redact_json(body.at(field));
    }
  } else if (has_users_text(kind) && !is_config_list) {
    redactor.redact_json(body);
  }
}

}  // namespace waypost::store
