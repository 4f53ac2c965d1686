#include "store/bundle/outbound_copy.hpp"

#include <algorithm>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"

namespace waypost::store {

OutboundCopy::OutboundCopy(const Experiment& experiment, Path folder, OutboundFilter filter,
                           bool strips_names)
    : experiment_(&experiment),
      folder_(std::move(folder)),
      filter_(std::move(filter)),
      masks_(series_masks_of(experiment.history())) {
  if (strips_names) anonymizer.emplace(experiment);
}

std::string OutboundCopy::name_of(const std::string& name) const {
  const std::string masked = filter_.redact_name(SeriesKey{masks_.apply(name)}).name;
  return anonymizer ? anonymizer->renamed(masked) : masked;
}

Json OutboundCopy::body_of(const HistoryEvent& event) const {
  Json body = filter_.body_of(event);
  if (event.kind == EventKind::secret) {
    for (Json& path : body.at("files")) path = filter_.redact_name(path.get<std::string>());
  }
  if (anonymizer) anonymizer->redact_json(event.kind, body);
  return body;
}

void OutboundCopy::rewrite(const HistoryEvent& event, const Json& body, std::string data) {
  rewritten[{event.stored->attempt, event.number}] = {dump(body), std::move(data)};
}

void OutboundCopy::withhold(const HistoryEvent& event) {
  withheld[event.stored->attempt].add({event.number, event.number});
}

void OutboundCopy::add_event(const HistoryEvent& event) {
  switch (event.kind) {
    case EventKind::redact:
      withhold(event);  // The event that it replaces leaves in the masked form.
      return;
    case EventKind::file:
    case EventKind::link:
      add_file(logged_file(*experiment_, event));
      return;
    case EventKind::checkpoint:
      saves_[CheckpointEvent::decode(event.body()).folder] = event;
      break;
    default:
      break;
  }
  const Json body = body_of(event);
  const std::string original = experiment_->data_of(event);
  std::string data = filter_.redact_text(original);
  if (anonymizer) data = anonymizer->redact_text(std::move(data));
  // An event that a `redact` event has replaced must be rewritten too, since its stored form still
  // has the secret.
  if (body != event.body() || data != original || event.holder != event.stored)
    rewrite(event, body, std::move(data));
}

void OutboundCopy::add_file(const LoggedFile& file) {
  const HistoryEvent& event = file.event;
  if (!file.path.empty() && !file.is_freed && !is_present(file.path))
    throw Error(ErrorKind::damaged, concat(file.path, " is missing"));
  std::optional<std::string> bytes = filter_.redact_file(*experiment_, file);
  if (!bytes && filter_.holds_secret(*experiment_, file)) {
    secret_files[stored_path_of(file.digest)] = filter_.redact_name(file.label.name);
    withhold(event);
    return;
  }
  const std::string small = experiment_->data_of(event);
  const FileExtents large(file.path, file.digest.bytes);
  if (anonymizer && file.uri.empty() && !file.is_freed &&
      !anonymizer->is_harmless_vocabulary(file.label.name, file.digest.bytes,
                                          [&] { return read_logged_file(*experiment_, file); })) {
    const bool is_in_memory = bytes || file.path.empty();
    std::optional<std::string> text = is_in_memory ? anonymizer->redact_file(bytes.value_or(small))
                                                   : anonymizer->redact_file(large);
    if (!text && (is_in_memory ? anonymizer->finds_name_in(bytes.value_or(small))
                               : anonymizer->finds_name_in(large))) {
      naming_files.push_back(file.label.name);
      withhold(event);
      return;
    }
    if (text && (bytes || content_hash(*text) != file.digest.hash)) bytes = std::move(text);
  }
  Json body = body_of(event);
  std::string data = small;
  if (bytes) {
    data = replace_bytes(body, *bytes, folder_, event.stored->attempt, file);
  } else if (!file.path.empty() && !file.is_freed) {
    add_payload(stored_path_of(file.digest), file.path, file.digest);
  }
  if (body == event.body() && event.holder == event.stored) return;
  // A server that has the file under its id must not get it again.
  body["id"] = asset_id_of(*experiment_, file);
  rewrite(event, body, std::move(data));
}

bool OutboundCopy::may_leave(const ArtifactRecord& made, const ManifestEntry& entry,
                             const Path& file) {
  const std::string name = concat(made.label(), "/", filter_.redact_name(entry.relative_path));
  const bool is_copy = made.uri.empty();
  if (is_copy && !is_present(file)) throw Error(ErrorKind::damaged, concat(file, " is missing"));
  if (filter_.redact_name(entry.relative_path) != entry.relative_path ||
      (is_copy && filter_.holds_secret(*experiment_, file, entry.digest))) {
    secret_files[file.lexically_relative(experiment_->folder())] = name;
    return false;
  }
  if (!anonymizer) return true;
  const FileExtents content(file, entry.digest.bytes);
  const auto read = [&] { return content.read_all(); };
  if (name_of(entry.relative_path) == entry.relative_path &&
      (!is_copy || anonymizer->is_harmless_vocabulary(file, content.size(), read) ||
       !anonymizer->finds_name_in(content))) {
    return true;
  }
  naming_files.push_back(name);
  return false;
}

void OutboundCopy::add_artifact(const ArtifactRecord& made) {
  if (!has_artifact(experiment_->folder(), made)) return;
  const Path folder = artifact_folder(experiment_->folder(), made);
  const Path content = folder / artifact_content_folder;
  const std::vector<ManifestEntry> entries = artifact_entries(experiment_->folder(), made);
  const auto is_sound = [&](const ManifestEntry& entry) {
    return may_leave(made, entry, content / entry.relative_path);
  };
  if (!std::ranges::all_of(entries, is_sound)) return;
  const auto add = [&](const Path& file, const FileDigest& digest) {
    add_payload(file.lexically_relative(experiment_->folder()), file, digest);
  };
  for (const auto& [relative, digest] : entries) {
    if (made.uri.empty()) add(content / relative, digest);
  }
  add(folder / manifest_name, digest_file(folder / manifest_name));
}

void OutboundCopy::add_payload(const std::string& path, const Path& file,
                               const FileDigest& digest) {
  if (payload_paths_.insert(path).second)
    payload.push_back({path, digest, FileExtents(file, digest.bytes)});
}

void OutboundCopy::write(const std::string& path, std::string_view bytes,
                         const Path& source) const {
  const Path target = safe_join(folder_, path);
  make_folders(target.parent_path());
  const File file = File::create(target);
  file.restrict_to(source);
  file.write_at(0, bytes);
}

ManifestEntry OutboundCopy::add_shards_file(const StoredCheckpoint::Shard& shard,
                                            const ManifestEntry& stored, bool is_sent) {
  const Path file = shard.path / stored.relative_path;
  const Path inner_folder = shard.path.lexically_relative(experiment_->folder());
  ManifestEntry entry = stored;
  entry.relative_path = name_of(stored.relative_path);
  const std::string original = inner_folder / stored.relative_path;
  const std::string path = inner_folder / entry.relative_path;
  if (!is_present(file)) {
    if (!experiment_->segments().sidecar().files_left_out.contains(original))
      throw Error(ErrorKind::damaged, concat(file, " is missing"));
    files_left_out.insert(path);
    return entry;
  }
  const FileExtents content(file, stored.digest.bytes);
  const bool has_names =
      anonymizer &&
      !anonymizer->is_harmless_vocabulary(file, content.size(), [&] { return content.read_all(); });
  const std::optional<std::string> text =
      has_names ? anonymizer->redact_file(content) : std::nullopt;
  if (text && content_hash(*text) != stored.digest.hash) {
    verify_file(file, stored.digest);
    entry.digest = {content_hash(*text), text->size()};
  }
  if (!is_sent) return entry;
  const std::string name =
      concat("step-", shard.record.step, "/", filter_.redact_name(stored.relative_path));
  if (filter_.holds_secret(*experiment_, file, stored.digest)) {
    secret_files[original] = name;
    files_left_out.insert(path);
  } else if (has_names && !text && anonymizer->finds_name_in(content)) {
    naming_files.push_back(name);
    files_left_out.insert(path);
  } else if (entry.digest != stored.digest) {
    write(path, *text, file);
  } else {
    add_payload(path, file, stored.digest);
  }
  return entry;
}

bool OutboundCopy::has_secret_in_a_name(const StoredCheckpoint::Shard& shard) const {
  try {
    return std::ranges::any_of(read_manifest(shard.path, shard.record.manifest_hash),
                               [&](const ManifestEntry& entry) {
                                 return name_of(entry.relative_path) != entry.relative_path;
                               });
  } catch (const Error&) {
    return false;  // No bundle can carry this shard.
  }
}

void OutboundCopy::add_shard(const StoredCheckpoint::Shard& shard, bool is_sent) {
  if (!is_sent && !anonymizer && !has_secret_in_a_name(shard)) return;
  std::vector<ManifestEntry> entries = read_manifest(shard.path, shard.record.manifest_hash);
  bool has_changed = false;
  for (ManifestEntry& entry : entries) {
    const ManifestEntry stored = std::exchange(entry, add_shards_file(shard, entry, is_sent));
    has_changed |= entry.relative_path != stored.relative_path || entry.digest != stored.digest;
  }
  const Path manifest = shard.path / manifest_name;
  const std::string document =
      has_changed ? encode_manifest(entries) : read_file(manifest, manifest_bytes_max);
  if (is_sent) write(manifest.lexically_relative(experiment_->folder()), document, manifest);
  const auto save = saves_.find(shard.record.folder);
  if (!has_changed || save == saves_.end()) return;
  Json body = save->second.body();
  body["manifest"] = content_hash(document);
  rewrite(save->second, body, {});
}

}  // namespace waypost::store
