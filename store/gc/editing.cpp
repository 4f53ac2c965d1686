#include "store/gc/editing.hpp"

#include <algorithm>

#include "store/base/clock.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/index/change_hints.hpp"
#include "store/outbound/outbound_filter.hpp"
#include "store/read/metadata.hpp"
#include "store/write/bulk_writer.hpp"

namespace waypost::store {

MaintenanceRecord::MaintenanceRecord(const Experiment& experiment)
    : folder_(experiment.folder()), time_ms_(experiment.last_seen_ms()) {
  // It shares the last number, so that the next launch is numbered as if there were no edit.
  std::uint64_t number = 1;
  for (const Attempt& attempt : experiment.attempts()) number = std::max(number, attempt.number);
  attempt_ = new_attempt_id({.number = number, .role = Role::evaluator});
}

void MaintenanceRecord::write(EventKind kind, const Json& body) const {
  const AttemptStart start{
      .launch = attempt_, .logs_for_parent = true, .source = maintenance_source};
  BulkWriter writer(folder_, attempt_, start, time_ms_);
  writer.add_event(time_ms_, kind, body);
  writer.end(time_ms_, State::finished);
  leave_change_hint(folder_);
}

void check_edit(const EditEvent& edit) {
  constexpr std::size_t note_bytes_max = 64 * kibibyte;
  if (edit.name) check_name("experiment name", *edit.name);
  if (edit.project) check_name("project", *edit.project);
  for (const std::string& tag : edit.removed_tags) check_name("tag", tag);
  for (const std::string& tag : edit.tags) {
    check_name("tag", tag);
    if (edit.removed_tags.contains(tag))
      throw Error(ErrorKind::invalid, concat("the tag ", in_quotes(tag), " is added and removed"));
  }
  if (edit.note && (edit.note->size() > note_bytes_max || !is_utf8(*edit.note))) {
    throw Error(ErrorKind::invalid,
                "a note must be UTF-8 of at most 64 KiB; log a longer text as a file");
  }
}

std::optional<EditEvent> prepare_edit(const Experiment& experiment, EditEvent edit) {
  edit = EditEvent::decode(OutboundFilter(experiment).redacted_json(edit.encode()));
  const Metadata now(experiment.history());
  if (edit.name == now.name) edit.name.reset();
  if (edit.note == now.note.value_or("")) edit.note.reset();
  if (edit.project == experiment.creation().creator.project) edit.project.reset();
  if (edit.is_archived == now.is_archived.value_or(false)) edit.is_archived.reset();
  std::erase_if(edit.tags, [&](const std::string& tag) { return now.tags.contains(tag); });
  std::erase_if(edit.removed_tags, [&](const std::string& tag) { return !now.tags.contains(tag); });
  if (edit == EditEvent()) return std::nullopt;
  const std::vector<EditEvent> earlier = edits_of(experiment.history());
  edit.generation = earlier.empty() ? 1 : earlier.back().generation + 1;
  edit.time_ms = now_ms();
  if (edit.name) edit.logged_name = now.logged_name;
  return edit;
}

bool edit_experiment(const Experiment& experiment, const EditEvent& edit) {
  check_edit(edit);
  const std::optional<EditEvent> prepared = prepare_edit(experiment, edit);
  if (prepared) MaintenanceRecord(experiment).write(EventKind::edit, prepared->encode());
  return prepared.has_value();
}

}  // namespace waypost::store
