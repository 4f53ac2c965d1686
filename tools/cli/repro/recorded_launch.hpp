#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"
#include "store/read/logged_files.hpp"

namespace waypost::cli {

/// What an experiment's last launch recorded of how it was started.
class RecordedLaunch {
 public:
  /// Throws `not_found` if no launch recorded enough to be repeated.
  explicit RecordedLaunch(const store::Experiment& experiment);

  /// Of a detail that is a map. Null if it was not recorded.
  [[nodiscard]] store::Json field(const char* topic, const char* entry) const;
  [[nodiscard]] std::string text(const char* topic, const char* entry) const;
  [[nodiscard]] std::vector<std::string> words(const char* topic, const char* entry) const;
  [[nodiscard]] bool is_of_trainer() const { return details.contains("recipe"); }

  /// The last that it logged under this name. Null if there is none.
  [[nodiscard]] const store::LoggedFile* file(const std::string& label) const;

  /// Whether the text is the stored file's, but for what was masked in that.
  [[nodiscard]] bool is_stored_as(const std::string& text, const store::LoggedFile& stored) const;
  /// Also if it cannot be read.
  [[nodiscard]] bool has_changed(const store::Path& path, const store::LoggedFile& stored) const;
  /// By their paths, the names that `export --file` finds them by, or nothing where it does not.
  [[nodiscard]] std::map<store::Path, std::string> changed_configs() const;

  /// By topic. `start` is added: the `launch` of the outermost command, which may be a wrapper's.
  store::Json details = store::Json::object();
  store::Json params = store::Json::object();
  std::string project;
  std::string workspace;
  /// Whether an earlier launch had other arguments or settings.
  bool has_changed_course = false;

 private:
  const store::Experiment* experiment_;
  std::vector<store::LoggedFile> files_;
};

}  // namespace waypost::cli
