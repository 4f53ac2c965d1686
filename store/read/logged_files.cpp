#include "store/read/logged_files.hpp"

#include <set>

#include <waypost/error.hpp>

#include "store/base/file_extents.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/read/series_names.hpp"

namespace waypost::store {
namespace {

Json encode_attributes(const FileAttributes& attributes) {
  check_name("file name", attributes.name);
  Json body{{"name", attributes.name}, {"step", value_or_null(attributes.step)}};
  for (const auto& [field, text] : {std::pair("context", &attributes.context),
                                    {"type", &attributes.type},
                                    {"model", &attributes.model},
                                    {"extension", &attributes.extension},
                                    {"id", &attributes.id}}) {
    if (text->empty()) continue;
    check_name(concat("file's ", field), *text);
    body[field] = *text;
  }
  if (!attributes.metadata.is_null() && !attributes.metadata.is_object()) {
    throw Error(ErrorKind::invalid, "a file's metadata must be a map of names to values");
  }
  if (attributes.epoch) body["epoch"] = *attributes.epoch;
  if (!attributes.metadata.empty()) body["metadata"] = attributes.metadata;
  if (attributes.overwrites) body["overwrites"] = true;
  if (attributes.is_config) body["config"] = true;
  return body;
}

FileAttributes decode_attributes(const Json& body) {
  return {.name = body.at("name"),
          .step = optional_field<std::int64_t>(body, "step"),
          .epoch = optional_field<std::int64_t>(body, "epoch"),
          .context = body.value("context", ""),
          .type = body.value("type", ""),
          .model = body.value("model", ""),
          .metadata = body.value("metadata", Json()),
          .overwrites = body.value("overwrites", false),
          .extension = body.value("extension", ""),
          .id = body.value("id", ""),
          .is_config = body.value("config", false)};
}

/// Returns what makes two events the same file. It leaves out `config`, which format version 1 did
/// not have, so that a file's id is the same in both versions.
Json identity_of(Json body) {
  body.erase("config");
  return body;
}

}  // namespace

bool FileAttributes::is_masked() const {
  return is_config || type == source_code_type || type == git_patch_type ||
         type == text_sample_type || type == "notebook";
}

std::string without_secrets(Redactor& redactor, const FileAttributes& attributes,
                            std::string bytes) {
  // What a model wrote is no evidence that a word in it is a secret elsewhere.
  return attributes.type == text_sample_type
             ? redactor.redact_text(std::move(bytes))
             : redactor.redact_file(attributes.name, std::move(bytes));
}

std::string stored_path_of(const FileDigest& digest) {
  return concat(files_folder, "/", digest.hash);
}

FileEvent store_file(const Path& folder, std::string_view attempt, const FileAttributes& attributes,
                     const std::function<void(const BlockSink&)>& read, const Path& source) {
  FileEvent event{.body = encode_attributes(attributes), .data = {}};
  const Path temporary = folder / temporary_name(attempt);
  std::optional<File> copy;
  std::uint64_t copied = 0;
  Hasher hasher;
  const auto open_copy = [&] {
    copy = File::create(temporary);
    if (!source.empty()) copy->restrict_to(source);
  };
  try {
    if (!source.empty() && is_more_private(source, folder / experiment_document)) open_copy();
    // One pass, so that the hash is of the bytes kept even if the source is changing.
    read([&](std::string_view block) {
      hasher.add(block);
      event.data += block;
      if (!copy && event.data.size() <= inline_file_bytes_max) return;
      if (!copy) open_copy();
      copy->write_at(copied, event.data);
      copied += event.data.size();
      event.data.clear();
    });
    if (copy) {
      copy->sync();
      make_folders(folder / files_folder);
      rename_synced(temporary, folder / files_folder / hasher.digest().hash);
    }
  } catch (const Error&) {
    try_remove_tree(temporary);
    throw;
  }
  const FileDigest digest = hasher.digest();
  event.body.update({{"hash", digest.hash}, {"bytes", digest.bytes}, {"inline", !copy}});
  return event;
}

Json link_event(const FileAttributes& attributes, std::string_view uri) {
  if (uri.empty()) throw Error(ErrorKind::invalid, "a link needs an address");
  Json body = encode_attributes(attributes);
  body["uri"] = uri;
  return body;
}

LoggedFile logged_file(const Experiment& experiment, const HistoryEvent& event) {
  const Json& body = event.body();
  LoggedFile file{.label = decode_attributes(body), .event = event};
  if (event.kind == EventKind::link) {
    file.uri = body.at("uri");
  } else {
    file.digest = {.hash = body.at("hash"), .bytes = body.at("bytes")};
    if (!body.at("inline").get<bool>()) {
      file.path = safe_join(experiment.folder() / files_folder, file.digest.hash);
      file.is_freed =
          experiment.history().freed_files.contains(file.digest.hash) && !is_present(file.path);
    }
  }
  return file;
}

std::vector<LoggedFile> logged_files(const Experiment& experiment, const RecordRanges& known) {
  std::vector<LoggedFile> files;
  std::set<std::string> seen;
  const auto add = [&](const HistoryEvent& event) {
    LoggedFile file = logged_file(experiment, event);
    // One that overwrites counts each time, since it may undo the one before.
    if (seen.insert(content_hash(dump(identity_of(event.body())))).second || file.label.overwrites)
      files.push_back(std::move(file));
  };
  experiment.for_each_event(EventGroup::files, add, known);
  return files;
}

std::string replace_bytes(Json& body, std::string_view bytes, const Path& folder,
                          std::string_view attempt, const LoggedFile& file) {
  FileEvent taken = store_file(
      folder, attempt, {.name = file.label.name}, [&](const BlockSink& take) { take(bytes); },
      file.path);
  for (const char* field : {"hash", "bytes", "inline"}) body[field] = taken.body.at(field);
  return std::move(taken.data);
}

std::string asset_id_of(const Experiment& experiment, const LoggedFile& file) {
  if (!file.label.id.empty()) return file.label.id;
  // The id must not depend on an address or on metadata, from which a bundle may strip names. Such
  // a file, and one that overwrites, is identified by its record instead.
  const bool is_one_of_a_kind =
      file.label.overwrites || !file.uri.empty() || !file.label.metadata.empty();
  const HistoryEvent& event = file.event;
  return content_hash(dump(is_one_of_a_kind ? Json{event.stored->attempt, event.number}
                                            : Json{experiment.key(), identity_of(event.body())}));
}

LoggedFile find_logged_file(const Experiment& experiment, std::string_view name,
                            std::optional<std::int64_t> step) {
  std::optional<LoggedFile> found;
  std::set<std::string> names;
  std::set<std::int64_t> steps;
  // Each event counts, since a file that is logged again as it once was is the last one.
  experiment.for_each_event(EventGroup::files, [&](const HistoryEvent& event) {
    if (event.kind != EventKind::file) return;
    if (*names.insert(event.body().at("name").get<std::string>()).first != name) return;
    LoggedFile file = logged_file(experiment, event);
    if (file.label.step) steps.insert(*file.label.step);
    if (!step || file.label.step == step) found = std::move(file);
  });
  if (found) return *found;
  if (!names.contains(std::string(name))) {
    throw Error(ErrorKind::not_found,
                concat("the experiment has no file ", in_quotes(name),
                       "; `waypost show` lists its files", suggestion_for(name, names)));
  }
  throw Error(ErrorKind::not_found,
              concat("the file ", in_quotes(name), " was not logged at step ", step.value_or(0),
                     steps.empty() ? "; it has no steps"
                                   : concat("; it has ", pluralize(steps.size(), "step"), ", from ",
                                            *steps.begin(), " to ", *steps.rbegin())));
}

void require_unfreed(const LoggedFile& file) {
  if (!file.is_freed) return;
  throw Error(ErrorKind::not_found,
              concat("the file ", in_quotes(file.label.name),
                     " was freed by `waypost gc`; download it from the server that has it"));
}

std::string read_logged_file(const Experiment& experiment, const LoggedFile& file) {
  require_unfreed(file);
  if (file.path.empty()) return experiment.data_of(file.event);
  if (!is_present(file.path)) throw Error(ErrorKind::damaged, concat(file.path, " is missing"));
  std::string bytes;
  FileExtents(file.path, file.digest.bytes).verify(file.digest, [&](std::string_view block) {
    bytes += block;
  });
  return bytes;
}

void verify_file(const Path& file, const FileDigest& digest) {
  if (!is_present(file)) throw Error(ErrorKind::damaged, concat(file, " is missing"));
  if (digest_file(file) != digest) throw_hash_mismatch(file);
}

}  // namespace waypost::store
