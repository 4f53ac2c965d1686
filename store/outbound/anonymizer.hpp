// Takes the names of hosts and users out of an experiment, for `waypost bundle --anonymize`. It is
// applied after outbound_filter.hpp, which removes secrets from everything that leaves. A new
// detail that names a host or a user needs its field in `drop_naming_fields` in anonymizer.cpp.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "store/base/file_extents.hpp"
#include "store/read/experiment.hpp"

namespace waypost::store {

/// Knows the names of one experiment's hosts and users. In text it seeks them as whole words, in
/// their own case. It does not change after its construction, and keeps no pointer to the
/// experiment.
class Anonymizer {
 public:
  /// Collects the names that the experiment has recorded, and this host's and this user's.
  explicit Anonymizer(const Experiment& experiment);

  /// Clears the host, the job and the process, and a workspace or project that has a name in it.
  [[nodiscard]] AttemptStart without_names(AttemptStart start) const;
  /// Replaces each name by `***`.
  [[nodiscard]] std::string redact_text(std::string text) const;
  /// Masks the name of a metric, a parameter or a file. Each user and host gets a mask of its own,
  /// so that `node1/load` and `node2/load` stay two series.
  [[nodiscard]] std::string renamed(std::string name) const;
  /// Applies `renamed` to every string and key in the value.
  void rename_all(Json& value) const;
  /// Removes the fields of an event's body that hold such names, and masks them in the user's text.
  void redact_json(EventKind kind, Json& body) const;

  /// Whether the file is a tokenizer's vocabulary with no name in a path. A user's name is often a
  /// word there, which names nobody, and without which the tokenizer would not load. `read` returns
  /// the file's bytes, and is called only if they are needed.
  [[nodiscard]] bool is_harmless_vocabulary(const Path& name, std::uint64_t size,
                                            const std::function<std::string()>& read) const;
  /// Returns the masked bytes of a UTF-8 file of up to 64 MiB, and nothing for any other file,
  /// which the caller must judge with `finds_name_in`.
  [[nodiscard]] std::optional<std::string> redact_file(const FileExtents& content) const;
  [[nodiscard]] std::optional<std::string> redact_file(std::string bytes) const;
  /// Whether a file that cannot be masked holds a name. A name that is so short that it would occur
  /// in that many random bytes counts only as part of a path.
  [[nodiscard]] bool finds_name_in(const FileExtents& content) const;
  [[nodiscard]] bool finds_name_in(std::string_view bytes) const;

 private:
  /// Gives the name a mask of its own, which is `mask` with a number after the first.
  void add_name(const std::string& name, std::string_view mask);
  [[nodiscard]] std::string replaced(std::string text, bool is_name) const;
  void mask_all(Json& value, bool has_users_keys) const;
  /// Returns the byte strings that count as a name in a file of this size.
  [[nodiscard]] std::vector<std::string> patterns_for(std::uint64_t file_bytes) const;

  /// Each name's own mask. The longest name comes first, since it may contain another.
  std::map<std::pair<std::size_t, std::string>, std::string, std::greater<>> masks_;
  std::map<std::string_view, int> counts_by_mask_;
};

}  // namespace waypost::store
