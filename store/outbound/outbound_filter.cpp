#include "store/outbound/outbound_filter.hpp"

#include "store/base/file_extents.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/secrets/credential_files.hpp"
#include "store/secrets/series_masks.hpp"

namespace waypost::store {

OutboundFilter::OutboundFilter(const Experiment& experiment, bool sends_secrets,
                               std::set<std::string> secret_files)
    : redactor_(std::make_shared<Redactor>(
          std::vector{Settings().get("comet", "api_key")},
          keys_of_store(experiment.folder().parent_path(), experiment.key()))),
      sends_secrets_(sends_secrets),
      secret_files_(std::move(secret_files)) {
  learn_from(experiment);
}

void OutboundFilter::learn_from(const Experiment& experiment) {
  const auto learn = [&](const HistoryEvent& event) {
    try {
      if (event.kind == EventKind::params || event.kind == EventKind::other ||
          event.kind == EventKind::detail)
        std::ignore = body_of(event);
      if (event.kind == EventKind::file && event.body().value("type", "") != text_sample_type)
        std::ignore = redact_file(experiment, logged_file(experiment, event));
    } catch (const Error&) {
      return;  // Whoever sends the record reports what is wrong with it.
    }
  };
  for (const HistoryEvent& event : experiment.history().events) {
    if (!numbers_of(learned_, event.stored->attempt).contains(event.number)) learn(event);
  }
  experiment.for_each_event(EventGroup::files, learn, learned_);
  learned_ = experiment.records();
}

std::string OutboundFilter::redact_text(std::string text) const {
  return redactor_->redact_text(std::move(text));
}

void OutboundFilter::mask_text_of(Experiment& experiment) const {
  experiment.mask_text(
      [redactor = redactor_](std::string text) { return redactor->redact_text(std::move(text)); });
}

void OutboundFilter::mask_all_of(Experiment& experiment) const {
  mask_text_of(experiment);
  experiment.replace_bodies([filter = OutboundFilter(redactor_)](const HistoryEvent& event) {
    return filter.body_of(event);
  });
}

std::string OutboundFilter::redact_name(std::string name) const {
  return redactor_->redact_name(std::move(name));
}

SeriesKey OutboundFilter::redact_name(const SeriesKey& series) const {
  return {masked_series_name(*redactor_, series.name),
          masked_series_name(*redactor_, series.context), series.rank};
}

Json OutboundFilter::redacted_json(Json value) const {
  redactor_->redact_json(value);
  return value;
}

Json OutboundFilter::body_of(const HistoryEvent& event) const {
  Json body = event.body();
  redact_event(*redactor_, event.kind, body);
  return body;
}

std::optional<std::string> OutboundFilter::redact_file(const Experiment& experiment,
                                                       const LoggedFile& file) const {
  if (!file.uri.empty()) return std::nullopt;
  return redact_file(file.label, file.digest.bytes,
                     [&] { return read_logged_file(experiment, file); });
}

std::optional<std::string> OutboundFilter::redact_file(
    const FileAttributes& label, std::uint64_t size,
    const std::function<std::string()>& read) const {
  if (!label.is_masked() || size > masked_file_bytes_max || is_credential_file(label.name))
    return std::nullopt;
  const std::string bytes = read();
  const bool is_patch = label.type == git_patch_type && label.name == git_patch_name;
  std::string text;
  try {
    text = without_secrets(*redactor_, label, is_patch ? without_private_files(bytes) : bytes);
  } catch (const Error&) {
    return std::nullopt;  // It is no text after all, and is judged as any other file is.
  }
  // A server is asked for a file's size to tell whether it has the file.
  if (text == bytes || (text.size() != bytes.size() && !is_patch)) return std::nullopt;
  return text;
}

bool OutboundFilter::is_marked(const Experiment& experiment, const std::string& path) const {
  return secret_files_.contains(path) || experiment.history().secret_files.contains(path) ||
         experiment.segments().sidecar().secrets_reported.contains(path);
}

std::optional<FileSearch> OutboundFilter::search(const std::string& name) const {
  if (sends_secrets_) return std::nullopt;
  return FileSearch(*redactor_, name);
}

bool OutboundFilter::holds_secret(const Experiment& experiment, const Path& file,
                                  const FileDigest& digest) const {
  const std::string path = file.lexically_relative(experiment.folder());
  std::optional<FileSearch> found = search(path);
  if (!found || is_marked(experiment, path)) return found.has_value();
  FileExtents(file, digest.bytes).for_each_block([&](std::string_view block) {
    found->add(block);
  });
  return found->holds_secret();
}

bool OutboundFilter::holds_secret(const Experiment& experiment, const LoggedFile& file) const {
  std::optional<FileSearch> found = search(file.label.name);
  if (!found || !file.uri.empty() || file.is_freed) return false;
  if (is_marked(experiment, stored_path_of(file.digest))) return true;
  if (file.path.empty()) {
    found->add(experiment.data_of(file.event));
  } else {
    FileExtents(file.path, file.digest.bytes).for_each_block([&](std::string_view block) {
      found->add(block);
    });
  }
  return found->holds_secret();
}

std::string describe_kept(std::string_view name) {
  return concat("the file ", in_quotes(name), " holds a secret, so it is kept here; ",
                send_secrets_flag, " would send it");
}

}  // namespace waypost::store
