// The masked form of a metric's name or context that holds a secret. Each byte of the secret
// becomes an asterisk, and four digits of a hash of the name follow, as in `calls/********-1a2b`.
// So the series of two secrets stay apart, and a reader can tell which plain name a mask stands for
// without knowing the secret.
#pragma once

#include <map>
#include <set>
#include <string>

namespace waypost::store {

class Redactor;

/// Returns the name unchanged if it holds no secret.
std::string masked_series_name(const Redactor& redactor, const std::string& name);

/// The masked names among some names.
class SeriesMasks {
 public:
  /// Ignores a name that is not masked.
  void add(const std::string& name);
  [[nodiscard]] bool empty() const { return masks_.empty(); }
  /// Returns the mask that was added for this name, or else the name itself.
  [[nodiscard]] std::string apply(const std::string& name) const;

 private:
  /// By the size of the plain name.
  std::map<std::size_t, std::set<std::string>> masks_;
};

}  // namespace waypost::store
