// The entry point of the `waypost` command. It runs the subcommand (commands.hpp), and turns
// whatever that throws into one line on stderr and an exit status.

#include <sqlite3.h>

#include <csignal>

#include "store/base/interruption.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/terminal/output.hpp"

int main(int argc, char** argv) {
  using namespace waypost::cli;
  try {
    // A closed pipe on stdout must not cut an upload or a clean-up short.
    std::signal(SIGPIPE, SIG_IGN);
    // SQLite would otherwise take one lock for each allocation, on which reading threads queue up.
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    const int status = run_command_line(argc, argv);
    flush_output();
    return status;
  } catch (const waypost::store::Interrupted& interruption) {
    return 128 + interruption.signal;
  } catch (const UsageError& error) {
    print_error(error.what());
    return exit_usage;
  } catch (const std::exception& error) {
    print_error(error.what());
    return exit_failure;
  }
}
