#include "store/index/resolve.hpp"

#include <algorithm>

#include <boost/uuid/detail/sha1.hpp>
#include <waypost/error.hpp>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/index/index.hpp"

namespace waypost::store {

// Boost's SHA-1 is only a header, so code that logs need not link OpenSSL.
std::string key_of_text(std::string_view text) {
  boost::uuids::detail::sha1 hasher;
  hasher.process_bytes(text.data(), text.size());
  boost::uuids::detail::sha1::digest_type digest{};
  hasher.get_digest(digest);
  // The digest is in words before Boost 1.86, and in bytes since.
  std::string bytes;
  for (const auto part : digest) {
    for (std::size_t byte = sizeof part; byte-- > 0;)
      bytes += static_cast<char>(part >> (8 * byte));
  }
  return to_hex(bytes);
}

std::vector<std::string> Resolver::exact_matches(std::string_view reference) {
  store_->require();
  if (is_key(reference) && store_->has(reference)) return {std::string(reference)};
  if (!keys_by_name_) {
    decltype(keys_by_name_)::value_type found;
    for_each_summary(*store_, [&](const Summary& summary) {
      if (!summary.name.empty()) found[summary.name].push_back(summary.key);
    });
    keys_by_name_ = std::move(found);
  }
  if (const auto named = keys_by_name_->find(reference); named != keys_by_name_->end())
    return named->second;
  const std::string key = key_of_text(reference);
  // An empty word is more likely a shell variable that was never set.
  return !reference.empty() && store_->has(key) ? std::vector{key} : std::vector<std::string>();
}

std::string Resolver::resolve(std::string_view reference) {
  std::vector<std::string> matches = exact_matches(reference);
  const bool is_name = !matches.empty();
  if (!is_name && !reference.empty()) {
    // These come from the folder, so that an experiment which cannot be opened is found too.
    for_each_name(store_->root(), [&](std::string_view name) {
      if (name.starts_with(reference) && is_key(name)) matches.emplace_back(name);
    });
  }
  std::ranges::sort(matches);
  if (matches.size() == 1) return matches.front();
  if (matches.empty()) {
    std::set<std::string> names;
    for (const auto& [name, keys] : *keys_by_name_) names.insert(names.end(), name);
    throw Error(ErrorKind::not_found,
                concat("no experiment in ", store_->root(), " has the key or name ",
                       in_quotes(reference), "; `waypost ls ", store_->option(), "` lists them",
                       suggestion_for(reference, names)));
  }
  throw Error(ErrorKind::invalid,
              concat(in_quotes(reference), " fits ", matches.size(), " experiments, such as ",
                     matches[0], " and ", matches[1],
                     is_name ? "; name one of them by its key" : "; give more of the key"));
}

std::string Store::resolve(std::string_view reference) const {
  return Resolver(*this).resolve(reference);
}

std::string Store::resolve_or_accept(std::string_view reference) const {
  if (is_key(reference)) return std::string(reference);
  try {
    return resolve(reference);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found) throw;
    throw Error(ErrorKind::not_found, concat(in_quotes(reference), " is not an experiment in ",
                                             root_, ", and a new key has 32 to 50 ",
                                             "letters and digits; make one with $(waypost key ",
                                             shell_quote(reference.substr(0, 80)), ")"));
  }
}

}  // namespace waypost::store
