// Finds the experiment that a user means by a word. In this order, the word may be a whole key, a
// name, a text from which `waypost key` made the key, or the start of a key. Names come from the
// index (index.hpp), so a look-up costs as much as a listing.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "store/index/store.hpp"

namespace waypost::store {

/// Returns the key that `waypost key` prints, which is the text's SHA-1. Comet's
/// `get_experiment_key` gives the same.
std::string key_of_text(std::string_view text);

/// Resolves any number of references with one listing at most, and with none if all are whole
/// keys. It does not see later changes of names. The store must outlive it.
class Resolver {
 public:
  explicit Resolver(const Store& store) : store_(&store) {}

  /// Returns the key of the experiment that `reference` means. Throws `not_found` with a
  /// suggestion, or `invalid` if several experiments fit.
  std::string resolve(std::string_view reference);
  /// Whether `reference` means an experiment, and is more than the start of its key.
  bool is_exact(std::string_view reference) { return !exact_matches(reference).empty(); }

 private:
  std::vector<std::string> exact_matches(std::string_view reference);

  const Store* store_;
  std::optional<std::map<std::string, std::vector<std::string>, std::less<>>> keys_by_name_;
};

}  // namespace waypost::store
