// Finds the secrets that are known by their shape alone: the tokens of well-known services, logins
// in URLs and `curl` commands, and private keys. The redactor masks what is found here, and
// file_search.hpp keeps back a file that holds a token or a private key. Secrets that are known by
// their name are in assignments.hpp.
//
// To recognize a new secret shape, such as another service's token, add one row to
// `token_patterns` in patterns.cpp, and a case to tests/store/secret_removal_test.cpp.
// A shape without a fixed prefix needs a function of its own. Call it from `find_secret_shapes`,
// and also from `holds_secret_token` if it should keep a file back.
#pragma once

#include <string_view>
#include <vector>

namespace waypost::store {

/// Adds to `found` each part of `text` that has a secret's shape, including the lines of a private
/// key that has not ended yet. The parts point into `text`, and may overlap. The time is linear in
/// the size of `text`. Throws `RegexLimitReached`.
void find_secret_shapes(std::string_view text, std::vector<std::string_view>& found);

/// Whether the bytes hold a token or a private key. Logins are not sought, because random bytes can
/// resemble them. Binary data is passed over about as fast as memory can be read.
bool holds_secret_token(std::string_view bytes);

/// Returns the offset of a private key that has no end in `text`, or `npos`. A caller that masks a
/// stream must keep the text from there on, since the next lines belong to the key.
std::size_t unended_private_key(std::string_view text);

}  // namespace waypost::store
