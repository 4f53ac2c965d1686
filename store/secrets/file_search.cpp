#include "store/secrets/file_search.hpp"

#include <algorithm>
#include <array>

#include "store/base/limits.hpp"
#include "store/secrets/credential_files.hpp"
#include "store/secrets/patterns.hpp"

namespace waypost::store {

FileSearch::FileSearch(const Redactor& redactor, std::string name)
    : redactor_(&redactor),
      name_(std::move(name)),
      has_found_(redactor.finds_known_value(name_) || holds_secret_token(name_)) {}

void FileSearch::add(std::string_view block) {
  // This much of any token or private key is enough to recognize it.
  constexpr std::size_t token_bytes_max = 512;
  if (has_found_) return;
  is_small_ = is_small_ && start_.size() + block.size() <= inline_file_bytes_max;
  if (is_small_) start_ += block;
  const std::size_t overlap = std::max(redactor_->match_bytes_max(), token_bytes_max);
  tail_ += block.substr(0, overlap);
  has_found_ = std::ranges::any_of(std::array<std::string_view, 2>{tail_, block}, [&](auto bytes) {
    return redactor_->finds_known_value(bytes) || holds_secret_token(bytes);
  });
  if (block.size() >= overlap) {
    tail_ = block.substr(block.size() - overlap);
  } else {
    tail_.erase(0, tail_.size() - std::min(tail_.size(), overlap));
  }
}

bool FileSearch::holds_secret() const {
  // A file is marked by its hash, so marking an empty `.env` would keep back every empty file.
  if (!has_found_ && is_small_ && start_.empty()) return false;
  return has_found_ || is_credential_file(name_) ||
         (is_small_ && redactor_->recognizes_secret(name_, start_));
}

}  // namespace waypost::store
