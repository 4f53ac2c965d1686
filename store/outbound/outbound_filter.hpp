// The one check for secrets in all that leaves a store: by upload, or in a bundle, an archive or a
// report. It applies store/secrets/ to an experiment's records and files. Any new way of sending
// data out must pass it through an `OutboundFilter`.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "store/read/logged_files.hpp"
#include "store/secrets/file_search.hpp"
#include "store/secrets/redactor.hpp"

namespace waypost::store {

/// The option of `upload`, `bundle` and `export` that lets a file with a secret leave.
inline constexpr std::string_view send_secrets_flag = "--send-secrets";

/// Text is masked: parameters, details, output, code, configs, the patch and logged texts. Any
/// other file leaves whole or not at all, and is kept here if it holds a secret. A run masks and
/// searches what it records, but it may learn a secret later, and an earlier release searched less.
/// So this filter looks again, with the secrets that are known now.
///
/// One thread at a time may use it.
class OutboundFilter {
 public:
  /// Knows the secrets of this process's variables and settings, and those that the experiment's
  /// records show. With `sends_secrets`, no file is kept back, and text is masked as ever.
  /// `secret_files` are the paths of files in which an earlier upload found a secret.
  explicit OutboundFilter(const Experiment& experiment, bool sends_secrets = false,
                          std::set<std::string> secret_files = {});
  /// Shares a live run's redactor, so that the run can check its own earlier records.
  explicit OutboundFilter(std::shared_ptr<Redactor> redactor) : redactor_(std::move(redactor)) {}

  /// Learns secrets from the records that the experiment has gained since this filter last saw it.
  void learn_from(const Experiment& experiment);

  /// Makes the experiment return its output, errors and text points masked. The files on disk do
  /// not change, and the experiment may outlive the filter.
  void mask_text_of(Experiment& experiment) const;

  /// Does what `mask_text_of` does, and also masks the parameters and all other events.
  void mask_all_of(Experiment& experiment) const;

  [[nodiscard]] std::string redact_text(std::string text) const;
  /// Masks only known values, in the name of a parameter or a file.
  [[nodiscard]] std::string redact_name(std::string name) const;
  /// Does the same for a series, in the form of store/secrets/series_masks.hpp.
  [[nodiscard]] SeriesKey redact_name(const SeriesKey& series) const;
  /// Returns the value masked, and learns the secrets in it.
  [[nodiscard]] Json redacted_json(Json value) const;
  /// Returns an event's body with the user's text in it masked.
  [[nodiscard]] Json body_of(const HistoryEvent& event) const;

  /// Returns the masked bytes of code, a config, a patch or a text, if masking changes them. Only a
  /// patch changes its size. If this returns nothing, `search` or `holds_secret` must judge the
  /// file.
  [[nodiscard]] std::optional<std::string> redact_file(const Experiment& experiment,
                                                       const LoggedFile& file) const;
  /// Does the same for a file of this size, whose bytes `read` returns.
  [[nodiscard]] std::optional<std::string> redact_file(
      const FileAttributes& label, std::uint64_t size,
      const std::function<std::string()>& read) const;

  /// Whether a run, a bundle or an upload has found a secret in the file at this path in the
  /// experiment's folder.
  [[nodiscard]] bool is_marked(const Experiment& experiment, const std::string& path) const;
  /// Returns a search for a caller that reads the file anyway, or nothing if every file may leave.
  /// The filter must outlive the search.
  [[nodiscard]] std::optional<FileSearch> search(const std::string& name) const;
  /// Whether the file must be kept here. This reads it, unless it `is_marked`. Throws `damaged`.
  [[nodiscard]] bool holds_secret(const Experiment& experiment, const Path& file,
                                  const FileDigest& digest) const;
  [[nodiscard]] bool holds_secret(const Experiment& experiment, const LoggedFile& file) const;

 private:
  std::shared_ptr<Redactor> redactor_;
  bool sends_secrets_ = false;
  std::set<std::string> secret_files_;
  /// The records that `learn_from` has seen.
  RecordRanges learned_;
};

/// Returns the message that says that a file is kept here, and how to send it.
std::string describe_kept(std::string_view name);

}  // namespace waypost::store
