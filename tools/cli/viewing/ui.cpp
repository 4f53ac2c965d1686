// `waypost ui`: starts the viewer of tools/ui/, and prints its URL and the `ssh` command that
// reaches it from another machine.
#include <pwd.h>
#include <unistd.h>

#include "store/base/process.hpp"
#include "store/base/text.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/viewing/commands.hpp"
#include "tools/ui/server.hpp"
#include "tools/ui/viewer.hpp"

namespace waypost::cli {
namespace {

void print_address(std::uint16_t port, const std::string& token, const UiArguments& arguments) {
  const passwd* const user = getpwuid(getuid());
  const std::string login =
      (user == nullptr ? "" : concat(user->pw_name, "@")) + store::host_name();
  const std::string url = concat("http://127.0.0.1:", port, "/?token=", token);
  const std::string ssh =
      concat("ssh -N -L ", port, ":127.0.0.1:", port, " ", store::shell_quote(login));
  if (arguments.as_json) {
    print(store::dump({{"url", url}, {"port", port}, {"token", token}, {"ssh", ssh}}) + "\n");
  } else {
    print_line(url);
    print_line("From another machine, first run there:  " + ssh);
  }
  flush_output();
  print_error(concat("whoever has that address can ", arguments.edits ? "read and edit" : "read",
                     " the store from this host; Ctrl-C stops it"));
}

}  // namespace

int serve_ui(const std::string& store_path, const UiArguments& arguments) {
  ui::Viewer viewer(existing_store(store_path),
                    arguments.edits ? ui::Access::edit : ui::Access::read);
  ui::serve(
      arguments.port, [&](const ui::Request& request) { return viewer.answer(request); },
      [&](std::uint16_t port) { print_address(port, viewer.token(), arguments); });
  return exit_ok;
}

}  // namespace waypost::cli
