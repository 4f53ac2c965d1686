#pragma once

#include <map>
#include <optional>
#include <string>

#include "store/base/file_extents.hpp"
#include "store/read/experiment.hpp"

namespace waypost::store {

/// Takes the names of hosts and users out of an experiment, for `bundle --anonymize`. In text they
/// are sought as whole words, in their own case.
class Anonymizer {
 public:
  /// It looks for the names that the experiment has recorded, and this host's and user's.
  explicit Anonymizer(const Experiment& experiment);

  [[nodiscard]] AttemptStart without_names(AttemptStart start) const;
  /// Replaces each name by `***`.
  [[nodiscard]] std::string redact_text(std::string text) const;
  /// For the name of a metric, parameter or file. Each user and host gets a mask of its own, so
  /// that `node1/load` and `node2/load` stay two series.
  [[nodiscard]] std::string renamed(std::string name) const;
  /// Renames every string and key.
  void rename_all(Json& value) const;
  /// Empties the fields of an event that hold such names, and masks them in the users' text.
  void redact_json(EventKind kind, Json& body) const;

  /// Whether the file is a tokenizer's vocabulary with no name in a path. A user's name is often a
  /// word there, which names nobody, and without which the tokenizer would not load.
  [[nodiscard]] bool is_harmless_vocabulary(const Path& name, std::uint64_t size,
                                            const std::function<std::string()>& read) const;
  /// The masked bytes of a text file of up to 64 MiB. Empty for any other file.
  [[nodiscard]] std::optional<std::string> redact_file(const FileExtents& content) const;
  [[nodiscard]] std::optional<std::string> redact_file(std::string bytes) const;
  /// Whether a file that cannot be masked holds a name. A name that is so short that it would occur
  /// in that many random bytes counts only as part of a path.
  [[nodiscard]] bool finds_name_in(const FileExtents& content) const;
  [[nodiscard]] bool finds_name_in(std::string_view bytes) const;

 private:
  void add_secret(const std::string& name, std::string_view mask);
  [[nodiscard]] std::string replaced(std::string text, bool is_name) const;
  void mask_all(Json& value, bool has_users_keys) const;
  [[nodiscard]] std::vector<std::string> patterns_for(std::uint64_t file_bytes) const;

  /// Each name's own mask. The longest name comes first, since it may contain another.
  std::map<std::pair<std::size_t, std::string>, std::string, std::greater<>> masks_;
  std::map<std::string_view, int> counts_by_mask_;
};

}  // namespace waypost::store
