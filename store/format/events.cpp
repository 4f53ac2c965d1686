#include "store/format/events.hpp"

#include <cmath>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::store {

Json EndEvent::encode() const {
  Json body{{"state", name_of(state)}, {"error", error.substr(0, error_bytes_max)}};
  if (is_complete) body["complete"] = true;
  return body;
}

EndEvent EndEvent::decode(const Json& body) {
  return {parse_state(body.at("state").get<std::string>()), body.value("error", ""),
          body.value("complete", false)};
}

Json OutputEvent::encode() const {
  Json body{{"stderr", is_stderr}};
  if (is_copy) body["copy"] = true;
  if (!context.empty()) body["context"] = context;
  return body;
}

OutputEvent OutputEvent::decode(const Json& body) {
  return {body.value("stderr", false), body.value("copy", false), body.value("context", "")};
}

Json CheckpointEvent::encode() const {
  const bool has_score = score && std::isfinite(*score);
  Json body{{"folder", folder},
            {"step", step},
            {"shards", shard_count},
            {"manifest", manifest_hash},
            {"bytes", bytes},
            {"score", has_score ? Json(*score) : Json()},
            {"higher_is_better", higher_is_better.value_or(false)}};
  // The first version needs a direction, and takes the lowest score for the best if none is given.
  if (has_score && !higher_is_better) body["direction_unknown"] = true;
  return body;
}

CheckpointEvent CheckpointEvent::decode(const Json& body) {
  return {.folder = body.at("folder"),
          .step = body.at("step"),
          .shard_count = body.at("shards"),
          .manifest_hash = body.at("manifest"),
          .bytes = body.at("bytes"),
          .score = optional_field<double>(body, "score"),
          .higher_is_better = body.contains("direction_unknown")
                                  ? std::nullopt
                                  : optional_field<bool>(body, "higher_is_better")};
}

Json RewindEvent::encode() const {
  Json body{{"step", value_or_null(step)}, {"saw", saw}};
  if (!from.empty()) body["from"] = from;
  if (!launches.empty()) body["launches"] = launches;
  return body;
}

RewindEvent RewindEvent::decode(const Json& body) {
  return {optional_field<std::int64_t>(body, "step"), body.at("saw"), body.value("from", ""),
          body.value("launches", std::set<std::string>())};
}

Json RedactEvent::encode() const {
  return {{"attempt", attempt}, {"record", record}, {"body", new_body}};
}

RedactEvent RedactEvent::decode(const Json& body) {
  return {body.at("attempt"), body.at("record"), body.at("body")};
}

Json PruneEvent::encode() const {
  Json body{{"folders", folders}};
  if (!files.empty()) body["files"] = files;
  return body;
}

PruneEvent PruneEvent::decode(const Json& body) {
  return {body.at("folders"), body.value("files", Json::array())};
}

Json EditEvent::encode() const {
  Json body{{"generation", generation}, {"time", time_ms}};
  if (name) body.update({{"name", *name}, {"logged_name", logged_name}});
  if (note) body["note"] = *note;
  if (project) body["project"] = *project;
  if (is_archived) body["archived"] = *is_archived;
  if (!tags.empty()) body["tags"] = tags;
  if (!removed_tags.empty()) body["removed_tags"] = removed_tags;
  return body;
}

EditEvent EditEvent::decode(const Json& body) {
  const auto text_of = [&](const char* field) {
    return body.contains(field) ? std::optional(body.at(field).get<std::string>()) : std::nullopt;
  };
  return {.name = text_of("name"),
          .note = text_of("note"),
          .project = text_of("project"),
          .is_archived = body.contains("archived") ? std::optional(body.at("archived").get<bool>())
                                                   : std::nullopt,
          .tags = body.value("tags", Json::array()),
          .removed_tags = body.value("removed_tags", Json::array()),
          .logged_name = body.value("logged_name", ""),
          .generation = body.value("generation", std::uint64_t{0}),
          .time_ms = body.value("time", std::int64_t{0})};
}

}  // namespace waypost::store
