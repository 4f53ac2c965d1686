#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/experiment.hpp"
#include "store/logged_files.hpp"

namespace waypost::cli {

/// What an experiment's last launch recorded of how it was started.
class Original {
 public:
  /// Throws `not_found` if no launch recorded enough to be repeated.
  explicit Original(const store::Experiment& experiment);

  /// Of a detail that is a map. Null if it was not recorded.
  [[nodiscard]] store::Json field(const char* topic, const char* name) const;
  [[nodiscard]] std::string text(const char* topic, const char* name) const;
  [[nodiscard]] std::vector<std::string> words(const char* topic, const char* name) const;
  [[nodiscard]] bool is_of_trainer() const { return details.contains("recipe"); }

  /// The last that it logged under this name. Null if there is none.
  [[nodiscard]] const store::LoggedFile* file(const std::string& name) const;

  /// By topic.
  store::Json details = store::Json::object();
  store::Json params = store::Json::object();
  std::vector<store::LoggedFile> files;
  /// Whether an earlier launch had other arguments or settings.
  bool has_changed_course = false;
};

/// Whether the file here differs from the one that was stored, once its secrets are masked too.
bool differs_from_stored(const store::Path& file, const store::LoggedFile& stored);

}  // namespace waypost::cli
