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
  return {{"folder", folder},
          {"step", step},
          {"shards", shard_count},
          {"manifest", manifest_hash},
          {"bytes", bytes},
          {"score", score && std::isfinite(*score) ? Json(*score) : Json()},
          {"higher_is_better", value_or_null(higher_is_better)}};
}

CheckpointEvent CheckpointEvent::decode(const Json& body) {
  return {.folder = body.at("folder"),
          .step = body.at("step"),
          .shard_count = body.at("shards"),
          .manifest_hash = body.at("manifest"),
          .bytes = body.at("bytes"),
          .score = optional_field<double>(body, "score"),
          .higher_is_better = optional_field<bool>(body, "higher_is_better")};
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

}  // namespace waypost::store
