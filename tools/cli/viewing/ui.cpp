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

int serve_ui(const std::string& store_path, const UiArguments& arguments) {
  ui::Viewer viewer(existing_store(store_path));
  ui::Server server(arguments.port,
                    [&](const ui::Request& request) { return viewer.answer(request); });
  const std::uint16_t port = server.port();
  const passwd* const user = getpwuid(getuid());
  const std::string login =
      (user == nullptr ? "" : store::concat(user->pw_name, "@")) + store::host_name();
  const std::string url = store::concat("http://127.0.0.1:", port, "/?token=", viewer.token());
  const std::string ssh =
      store::concat("ssh -N -L ", port, ":127.0.0.1:", port, " ", store::shell_quote(login));
  if (arguments.as_json) {
    print(store::dump({{"url", url}, {"port", port}, {"token", viewer.token()}, {"ssh", ssh}}) +
          "\n");
  } else {
    print_line(url);
    print_line("From another machine, first run there:  " + ssh);
  }
  flush_output();
  print_error("whoever has that address can read the store from this host; Ctrl-C stops it");
  server.run();
  return exit_ok;
}

}  // namespace waypost::cli
