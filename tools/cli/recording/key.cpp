// `waypost key`, which prints the SHA-1 of a text. Comet's `get_experiment_key` does the same, so
// both give the same key for the same text.

#include <array>

#include <openssl/sha.h>

#include "store/base/hash.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/terminal/output.hpp"

namespace waypost::cli {

int print_key(const std::string& text) {
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  print_line(store::to_hex({reinterpret_cast<const char*>(digest.data()), digest.size()}));
  return exit_ok;
}

}  // namespace waypost::cli
