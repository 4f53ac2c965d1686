#pragma once

#include <string_view>
#include <vector>

namespace waypost::store {

/// Adds the parts of `text` that are secrets by their form: the tokens of well-known services, the
/// password in an address, and the lines of a private key, even one that has not ended yet.
void find_secret_shapes(std::string_view text, std::vector<std::string_view>& found);

/// Whether the bytes hold a token or a private key, which random bytes never resemble. It passes
/// over what is not text about as fast as memory can be read.
bool holds_secret_token(std::string_view bytes);

/// Where a private key begins that has no end in `text`, or `npos`.
std::size_t unended_private_key(std::string_view text);

}  // namespace waypost::store
