// Reads how an experiment was started, from the details, parameters and files that one attempt
// recorded. The other files of `repro` work from this alone. docs/internals/store-format.md lists
// the details.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"
#include "store/read/logged_files.hpp"

namespace waypost::cli {

/// The record of the lowest rank of the last training launch that recorded its command or recipe.
/// Without a training launch, it is that of the last other one. The experiment must outlive it.
class RecordedLaunch {
 public:
  /// Throws `not_found` if no launch recorded enough to be repeated.
  explicit RecordedLaunch(const store::Experiment& experiment);

  /// Returns one entry of a detail that is a map, or null if it was not recorded. `text` and
  /// `arguments` return it as a string and as a list of strings, which are empty if it is absent.
  [[nodiscard]] Json field(const char* topic, const char* entry) const;
  [[nodiscard]] std::string text(const char* topic, const char* entry) const;
  [[nodiscard]] std::vector<std::string> arguments(const char* topic, const char* entry) const;
  [[nodiscard]] bool is_of_trainer() const { return details.contains("recipe"); }

  /// Returns the last file that the attempt logged under this name, or null.
  [[nodiscard]] const store::LoggedFile* file(const std::string& label) const;

  /// Returns whether `text` equals the stored file, apart from the secrets that were masked in
  /// that.
  [[nodiscard]] bool is_stored_as(const std::string& text, const store::LoggedFile& stored) const;
  /// Returns whether the file at `path` differs from the stored one, or cannot be read.
  [[nodiscard]] bool has_changed(const Path& path, const store::LoggedFile& stored) const;
  /// Returns the paths of the recorded config files that have changed, each with the name under
  /// which `export --file` finds the stored one. The name is empty if a later file has taken it.
  [[nodiscard]] std::map<Path, std::string> changed_configs() const;

  /// The attempt's details by topic. The topic `start` is added: the `launch` of the outermost
  /// command, which may be a wrapper's.
  Json details = Json::object();
  Json params = Json::object();
  std::string project;
  std::string workspace;
  /// Whether an earlier launch had other arguments or settings.
  bool had_other_settings = false;

 private:
  const store::Experiment* experiment_;
  std::vector<store::LoggedFile> files_;
};

}  // namespace waypost::cli
