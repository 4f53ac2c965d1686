#include "agent/redactor.hpp"

#include <algorithm>

#include "store/text.hpp"

namespace waypost::agent {
namespace {

std::string secret_of(const std::string& api_key) {
  // What follows a `*` is only the server's address.
  const std::string secret = api_key.substr(0, api_key.find('*'));
  return secret.size() < 8 ? "" : secret;
}

std::uint64_t short_hash(std::string_view text) { return store::checksum(text) >> 24U; }

}  // namespace

Redactor::Redactor(const std::vector<std::string>& api_keys) {
  for (const std::string& key : api_keys) {
    std::string secret = secret_of(key);
    longest_ = std::max(longest_, secret.size());
    if (!secret.empty()) secrets_.push_back(std::move(secret));
  }
}

std::string Redactor::print_of(const std::string& api_key) {
  const std::string secret = secret_of(api_key);
  return secret.empty() ? "" : store::concat(secret.size(), "-", short_hash(secret));
}

void Redactor::add_print(const std::string& print) {
  const std::size_t dash = print.find('-');
  const auto length = store::parse_number<std::size_t>(print.substr(0, dash));
  const auto hash = store::parse_number<std::uint64_t>(print.substr(dash + 1));
  if (length && hash) prints_.emplace(*length, *hash);
}

std::string Redactor::masked(std::string text) const {
  for (const std::string& secret : secrets_) {
    for (std::size_t at = text.find(secret); at != std::string::npos; at = text.find(secret, at)) {
      text.replace(at, secret.size(), secret.size(), '*');
    }
  }
  for (const auto& [length, hash] : prints_) {
    for (std::size_t at = 0; length <= text.size() && at <= text.size() - length; ++at) {
      if (short_hash(std::string_view(text).substr(at, length)) == hash)
        text.replace(at, length, length, '*');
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
