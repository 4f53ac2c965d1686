#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "store/base/files.hpp"

namespace waypost::store {

class Settings;

/// The name and the key of each experiment.
using NamedKeys = std::set<std::pair<std::string, std::string>>;

/// A folder of experiments, each in a folder named by its key.
class Store {
 public:
  /// `chosen` if it is not empty, else `WAYPOST_STORE`, else `COMET_OFFLINE_DIRECTORY`, else
  /// `./.waypost`. This creates nothing.
  Store(const Path& chosen, const Settings& settings);

  /// Absolute.
  [[nodiscard]] const Path& root() const { return root_; }
  /// The option that names this store in a command for the user to paste.
  [[nodiscard]] std::string option() const;
  [[nodiscard]] Path folder_of(std::string_view key) const { return root_ / key; }

  void create() const;
  /// Throws `not_found`, naming the path, unless the store exists.
  void require() const;

  [[nodiscard]] bool has(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> keys() const;
  /// The key that `reference` is, or the one experiment that has it as its name or, failing that,
  /// as the start of its key. Throws `not_found`, or `invalid` if there are several.
  /// `list_names` is a faster way to learn their names than opening each one.
  [[nodiscard]] std::string resolve(std::string_view reference,
                                    const std::function<NamedKeys()>& list_names = {}) const;

  /// For a command that may also create: a whole key is itself, whether the store has it or not.
  [[nodiscard]] std::string resolve_or_accept(std::string_view reference) const;

 private:
  Path root_;
};

}  // namespace waypost::store
