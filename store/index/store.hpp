// A store is a folder of experiments, each in a folder that is named by its key. This class finds
// the store and the experiments' folders in it. experiment.hpp opens one, and store/index/
// summarizes all.
#pragma once

#include <string>
#include <vector>

#include "store/base/files.hpp"

namespace waypost::store {

class Settings;

/// The location of a store. It holds no file open and remembers no listing, so any thread may use
/// it.
class Store {
 public:
  /// The store is at `chosen` if that is not empty, else at `WAYPOST_STORE`, else at
  /// `COMET_OFFLINE_DIRECTORY`, else at `./.waypost`. This creates nothing.
  Store(const Path& chosen, const Settings& settings);

  /// The path is absolute.
  [[nodiscard]] const Path& root() const { return root_; }
  /// Returns `--store PATH`, quoted for a command that the user may paste.
  [[nodiscard]] std::string option() const;
  [[nodiscard]] Path folder_of(std::string_view key) const { return root_ / key; }

  /// Creates the store's folder, with a `.gitignore` in it, unless the folder exists.
  void create() const;
  /// Throws `not_found`, naming the path, unless the store exists.
  void require() const;

  /// Returns whether the experiment's folder exists, even if another NFS client has just made it.
  [[nodiscard]] bool has(std::string_view key) const;
  /// Lists the keys of all experiments. Other names in the folder are left out.
  [[nodiscard]] std::vector<std::string> keys() const;
  /// Returns the key of the experiment that `reference` means, and throws as `Resolver::resolve`
  /// does. For several references, use one `Resolver` (resolve.hpp).
  [[nodiscard]] std::string resolve(std::string_view reference) const;

  /// Like `resolve`, for a command that may also create the experiment: a whole key is returned
  /// whether the store has it or not.
  [[nodiscard]] std::string resolve_or_accept(std::string_view reference) const;

 private:
  Path root_;
};

}  // namespace waypost::store
