#include "agent/redactor.hpp"

#include <algorithm>

namespace waypost::agent {

Redactor::Redactor(const std::vector<std::string>& api_keys) {
  for (const std::string& key : api_keys) {
    // What follows a `*` is only the server's address.
    std::string secret = key.substr(0, key.find('*'));
    if (secret.size() < 8) continue;
    longest_ = std::max(longest_, secret.size());
    secrets_.push_back(std::move(secret));
  }
}

std::string Redactor::masked(std::string text) const {
  for (const std::string& secret : secrets_) {
    for (std::size_t at = text.find(secret); at != std::string::npos; at = text.find(secret, at)) {
      text.replace(at, secret.size(), secret.size(), '*');
    }
  }
  return text;
}

void Redactor::pass_masked(const std::function<void(const store::BlockSink&)>& read,
                           const store::BlockSink& take) const {
  if (secrets_.empty()) {
    read(take);
    return;
  }
  std::string held;
  read([&](std::string_view block) {
    held = masked(std::move(held.append(block)));
    const std::size_t safe = held.size() - std::min(held.size(), longest_ - 1);
    take(std::string_view(held).substr(0, safe));
    held.erase(0, safe);
  });
  take(held);
}

}  // namespace waypost::agent
