#include "tools/cli/args/command_line.hpp"

#include <algorithm>

#include "tools/cli/args/completion.hpp"

namespace waypost::cli {
namespace {

/// Prints a command's example, which is kept as its CLI11 footer, at the top of its help.
class ExampleFirst : public CLI::Formatter {
 public:
  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override {
    return "Example:\n  " + app->get_footer() + "\n\n" +
           Formatter::make_help(app, std::move(name), mode);
  }
  std::string make_footer(const CLI::App* /*app*/) const override { return {}; }
};

}  // namespace

CommandLine::CommandLine() {
  app_.formatter(std::make_shared<ExampleFirst>());
  app_.footer("waypost log --key $(waypost key my-run) --step 1 loss=0.5 && waypost ls");
  app_.set_version_flag("--version", "waypost " WAYPOST_VERSION);
  app_.require_subcommand(0, 1);
  add_store_option(app_);
  add_recording_commands(*this);
  add_viewing_commands(*this);
  add_exchange_commands(*this);
  add_maintenance_commands(*this);
}

int CommandLine::run(int argc, char** argv) {
  if (argc > 1 && argv[1] == completion_request)
    return print_completions(app_, {argv + 2, argv + argc});
  try {
    app_.parse(take_wrapped_command({argv, argv + argc}), argv);
  } catch (const CLI::Success& request) {
    return app_.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::string command =
        app_.get_subcommands().empty() ? "" : app_.get_subcommands()[0]->get_name() + " ";
    const bool is_unknown = command.empty() && argc > 1 && argv[1][0] != '-';
    if (command == "run " && run_.command.empty()) throw UsageError(needs_dashes);
    throw UsageError((is_unknown ? std::string("there is no command ") + argv[1] : error.what()) +
                     "; see `waypost " + command + "--help`");
  }
  if (!app_.get_subcommands().empty()) return actions_.at(app_.get_subcommands()[0])();
  std::cerr << app_.help();
  return exit_usage;
}

int CommandLine::take_wrapped_command(const std::vector<std::string>& args) {
  const auto dashes = std::ranges::find(args, "--");
  const auto name = std::find_if(args.begin() + 1, dashes, [this](const std::string& word) {
    return std::ranges::any_of(actions_,
                               [&](const auto& one) { return one.first->get_name() == word; });
  });
  if (dashes == args.end() || *name != "run") return static_cast<int>(args.size());
  run_.command.assign(dashes + 1, args.end());
  return static_cast<int>(dashes - args.begin());
}

void CommandLine::add_store_option(CLI::App& command) {
  command
      .add_option("--store", store_,
                  "Else WAYPOST_STORE, else COMET_OFFLINE_DIRECTORY, else ./.waypost")
      ->type_name("FOLDER");
}

CLI::App& CommandLine::add_command(const std::string& name, const std::string& purpose,
                                   const std::string& example, std::function<int()> action) {
  CLI::App& command = *app_.add_subcommand(name, purpose);
  command.footer(example);
  add_store_option(command);
  actions_[&command] = std::move(action);
  return command;
}

int run_command_line(int argc, char** argv) { return CommandLine().run(argc, argv); }

}  // namespace waypost::cli
