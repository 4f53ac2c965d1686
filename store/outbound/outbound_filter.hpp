#pragma once

#include <map>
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

/// The one check for all that leaves a store: by upload, in a bundle, an archive or a report.
///
/// Text is masked: parameters, details, output, code, configs, the patch and logged texts. Any
/// other file leaves whole or not at all, and is kept here if it holds a secret. A run masks and
/// searches what it records, but it may learn a secret later, and an earlier release searched less.
/// So the gate looks again, with the secrets that are known now.
///
/// It is for one thread at a time.
class OutboundFilter {
 public:
  /// Knows the secrets of this process's variables and settings, and those that the experiment's
  /// records show. With `sends_secrets`, no file is kept back, and text is masked as ever.
  /// `secret_files` are the paths of files in which an earlier upload found a secret.
  explicit OutboundFilter(const Experiment& experiment, bool sends_secrets = false,
                          std::set<std::string> secret_files = {});
  /// For a run that checks its own earlier records, with all the secrets that it knows.
  explicit OutboundFilter(std::shared_ptr<Redactor> redactor) : redactor_(std::move(redactor)) {}

  /// Learns from the records that an experiment has gained since this gate last saw it.
  void learn_from(const Experiment& experiment);

  /// From now on the experiment's output, errors and points that are text read as masked.
  void mask_text_of(Experiment& experiment) const;

  /// The same for its parameters and all its other events too.
  void mask_all_of(Experiment& experiment) const;

  [[nodiscard]] std::string redact_text(std::string text) const;
  /// For the name of a metric, a parameter or a file.
  [[nodiscard]] std::string redact_name(std::string name) const;
  [[nodiscard]] SeriesKey redact_name(const SeriesKey& series) const;
  [[nodiscard]] Json redacted_json(Json value) const;
  /// An event's body, with the users' text in it masked.
  [[nodiscard]] Json body_of(const HistoryEvent& event) const;

  /// The masked bytes of code, a config, a patch or a text, if masking changes them. Only a patch
  /// changes its size. Empty for any other file, which `search` or `holds_secret` must judge.
  [[nodiscard]] std::optional<std::string> redact_file(const Experiment& experiment,
                                                       const LoggedFile& file) const;
  /// The same for a file of this size, whose bytes `read` returns.
  [[nodiscard]] std::optional<std::string> redact_file(
      const FileAttributes& label, std::uint64_t size,
      const std::function<std::string()>& read) const;

  /// Whether a run, a bundle or an upload has found a secret in the file at this path in the
  /// experiment's folder.
  [[nodiscard]] bool is_marked(const Experiment& experiment, const std::string& path) const;
  /// For a caller that reads the file anyway. Empty if the gate lets every file leave.
  [[nodiscard]] std::optional<FileSearch> search(const std::string& name) const;
  /// Reads the file, unless a record says already that it holds one. Throws `damaged`.
  [[nodiscard]] bool holds_secret(const Experiment& experiment, const Path& file,
                                  const FileDigest& digest) const;
  [[nodiscard]] bool holds_secret(const Experiment& experiment, const LoggedFile& file) const;

 private:
  std::shared_ptr<Redactor> redactor_;
  bool sends_secrets_ = false;
  std::set<std::string> secret_files_;
  /// For each attempt, the last record that was learned from.
  std::map<std::string, std::uint64_t> learned_;
};

/// Says that the file stays here, and how to send it.
std::string describe_kept(std::string_view name);

}  // namespace waypost::store
