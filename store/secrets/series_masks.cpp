#include "store/secrets/series_masks.hpp"

#include <algorithm>

#include "store/base/hash.hpp"
#include "store/secrets/redactor.hpp"

namespace waypost::store {
namespace {

/// A longer hash would let a weak password be guessed from it.
constexpr std::size_t mask_suffix_bytes = 5;

std::string mask_suffix_of(const std::string& name) {
  return "-" + content_hash(name).substr(0, mask_suffix_bytes - 1);
}

}  // namespace

std::string masked_series_name(const Redactor& redactor, const std::string& name) {
  const std::string masked = redactor.redact_name(name);
  return masked == name ? name : masked + mask_suffix_of(name);
}

void SeriesMasks::add(const std::string& name) {
  if (name.size() <= mask_suffix_bytes) return;
  const std::size_t plain_bytes = name.size() - mask_suffix_bytes;
  if (name[plain_bytes] == '-' && name.find('*') < plain_bytes) masks_[plain_bytes].insert(name);
}

std::string SeriesMasks::apply(const std::string& name) const {
  const auto of_its_size = masks_.find(name.size());
  if (of_its_size == masks_.end()) return name;
  const std::string suffix = mask_suffix_of(name);
  const auto covers = [](char plain, char masked) { return masked == plain || masked == '*'; };
  for (const std::string& mask : of_its_size->second) {
    // The mask may have held a second secret, which became known later.
    if (mask.ends_with(suffix) && std::equal(name.begin(), name.end(), mask.begin(), covers))
      return apply(mask);
  }
  return name;
}

}  // namespace waypost::store
