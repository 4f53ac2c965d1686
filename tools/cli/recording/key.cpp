// `waypost key`, which prints the key that stands for a text.

#include "store/index/resolve.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/terminal/output.hpp"

namespace waypost::cli {

int print_key(const std::string& text) {
  print_line(store::key_of_text(text));
  return exit_ok;
}

}  // namespace waypost::cli
