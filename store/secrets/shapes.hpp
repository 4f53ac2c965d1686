#pragma once

#include <string_view>
#include <vector>

namespace waypost::store {

/// Adds the parts of `text` that are secrets by their form: the tokens of well-known services, the
/// password in an address, and the lines of a private key, even one that has not ended yet.
void find_secret_shapes(std::string_view text, std::vector<std::string_view>& found);

/// Adds only the tokens and private keys, which random bytes never resemble.
void find_secret_tokens(std::string_view bytes, std::vector<std::string_view>& found);

/// Where a private key begins that has no end in `text`, or `npos`.
std::size_t unended_private_key(std::string_view text);

}  // namespace waypost::store
