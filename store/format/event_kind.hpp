// The kinds of event. A journal holds two sorts of record: points, and events, which are all the
// rest. An event has a kind, a JSON body and optional data; docs/internals/store-format.md lists
// the fields.
//
// To add a kind:
//  1. Add it to `EventKind`, and give it a row in the table in event_kind.cpp. The row says how the
//     kind is named in files, whether it holds users' text, and whether a writer may drop it.
//  2. Give its body a struct in events.hpp, and record it with `Writer::add`.
//  3. Read it from `History::events`, or fold it into the attempt in store/read/history.cpp. If a
//     run may log it at every step, give it an `EventGroup` instead, and read it by pages.
//  4. If it holds users' text, check that `Anonymizer::redact_json` in store/outbound/ lists its
//     fields, since other fields keep people's names. If it refers to a stored file, handle it in
//     `OutboundCopy::add_event` too.
//  5. A new kind is not uploaded. To send it, see uploader/comet/metadata_encoding.hpp.
//  6. Describe it in docs/internals/store-format.md.
//
// Files store a kind by its name, so a reader that does not know a kind still carries it through
// seals, merges and bundles unchanged.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "store/base/json.hpp"

namespace waypost::store {

class Redactor;

enum class EventKind : std::uint8_t {
  /// A kind that this version does not know. It is never written.
  unknown,
  // The life of an attempt.
  start,
  end,
  heartbeat,
  clock,
  dropped,
  disabled,
  import,
  // What the program logged.
  params,
  name,
  tags,
  other,
  detail,
  text,
  output,
  html,
  file,
  link,
  alert,
  artifact,
  // What a user changed afterwards.
  edit,
  // Checkpoints and resumes.
  checkpoint,
  prune,
  diverged,
  rewind,
  // Secrets that were found after they had been recorded.
  redact,
  secret,
};

/// The events of which a run may have millions. They are stored in compressed blocks
/// (event_block.hpp), and are read only by whoever asks for them.
enum class EventGroup : std::uint8_t { files, output, heartbeats, texts };
inline constexpr std::array event_groups{EventGroup::files, EventGroup::output,
                                         EventGroup::heartbeats, EventGroup::texts};

/// Returns nothing for a kind whose events are stored one by one.
std::optional<EventGroup> group_of(EventKind kind);

/// Returns the name under which files store the group.
std::string_view name_of(EventGroup group);
/// Throws `damaged` for any other name.
EventGroup parse_event_group(std::string_view name);

/// Returns the name under which files store the kind, which must not be `unknown`. These names
/// never change.
std::string_view name_of(EventKind kind);

/// Returns `EventKind::unknown` for a name that is not in the table.
EventKind parse_event_kind(std::string_view name);

/// Whether events of this kind hold text that a user chose, and so may hold a secret or a person's
/// name. The other kinds hold only ids and numbers.
bool has_users_text(EventKind kind);

/// Whether events of this kind are small and give other records their meaning, as a rewind does. A
/// `Writer` never drops such an event.
bool is_control_event(EventKind kind);

/// Masks the secrets in the users' text of an event's body. The redactor remembers those it finds.
void redact_event(Redactor& redactor, EventKind kind, Json& body);

}  // namespace waypost::store
