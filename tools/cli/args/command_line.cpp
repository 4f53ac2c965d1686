#include "tools/cli/args/command_line.hpp"

#include <algorithm>

#include "tools/cli/args/completion.hpp"
#include "tools/cli/args/help.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"

namespace waypost::cli {

CommandLine::CommandLine() {
  app_.formatter(std::make_shared<HelpFormatter>());
  app_.footer("waypost log --key $(waypost key my-run) --step 1 loss=0.5 && waypost ls");
  app_.set_version_flag("--version", "waypost " WAYPOST_VERSION, "Print the version.");
  app_.require_subcommand(0, 1);
  add_store_option(app_);
  group_ = "Record and train";
  add_recording_commands(*this);
  add_artifact_commands(*this);
  group_ = "View";
  add_viewing_commands(*this);
  group_ = "Upload and exchange";
  add_exchange_commands(*this);
  group_ = "Maintain";
  add_maintenance_commands(*this);
}

int CommandLine::run(int argc, char** argv) {
  if (argc > 1 && argv[1] == completion_request)
    return print_completions(app_, {argv + 2, argv + argc});
  if (argc > 1 && std::string_view(argv[1]) == "help") {
    print((argc > 2 ? command_named(argv[2]) : app_).help());
    return exit_ok;
  }
  if (argc > 1 && argv[1][0] != '-') command_named(argv[1]);
  try {
    app_.parse(take_wrapped_command({argv, argv + argc}), argv);
  } catch (const CLI::Success& request) {
    return app_.exit(request);
  } catch (const CLI::ParseError& error) {
    if (app_.get_subcommands().empty())
      throw UsageError(describe_mistake(app_, error) + "; see `waypost --help`");
    const CLI::App& command = chosen_command();
    if (command.get_name() == "run" && run_.command.empty()) throw UsageError(needs_dashes);
    throw UsageError(
        concat(describe_mistake(command, error), "; see `", full_name_of(command), " --help`"));
  }
  if (!app_.get_subcommands().empty()) return actions_.at(&chosen_command())();
  std::cerr << app_.help();
  return exit_usage;
}

const CLI::App& CommandLine::chosen_command() const {
  const CLI::App* command = &app_;
  while (!command->get_subcommands().empty()) command = command->get_subcommands()[0];
  return *command;
}

const CLI::App& CommandLine::command_named(const std::string& name) const {
  for (const auto& [command, action] : actions_) {
    if (command->get_name() == name && command->get_parent() == &app_) return *command;
  }
  const std::map<std::string, std::string> usual_words{{"rename", "edit --name"},
                                                       {"tag", "edit --tag"},
                                                       {"archive", "edit --archive"},
                                                       {"rm", "gc --delete"},
                                                       {"delete", "gc --delete"}};
  throw UsageError(concat("there is no command ", store::in_quotes(name),
                          usual_words.contains(name)
                              ? concat("; use `waypost ", usual_words.at(name), "`")
                              : "; `waypost --help` lists them"));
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
                  "The folder that holds the experiments. The default is WAYPOST_STORE, then "
                  "COMET_OFFLINE_DIRECTORY, then ./.waypost.")
      ->type_name("FOLDER");
}

CLI::App& CommandLine::add_command(const std::string& name, const std::string& description,
                                   const std::string& example, std::function<int()> action,
                                   CLI::App* parent) {
  CLI::App& command = *(parent == nullptr ? app_ : *parent).add_subcommand(name, description);
  command.footer(example)->group(parent == nullptr ? group_ : "Commands");
  add_store_option(command);
  actions_[&command] = std::move(action);
  return command;
}

Chooser& CommandLine::add_filter(CLI::App& command, std::vector<std::string>& keys,
                                 bool needs_some) {
  auto& chooser = keep<Chooser>();
  add_repeatable(command, "--where", "FILTER", chooser.where, where_help);
  if (command.get_option_no_throw("--tag") == nullptr)
    add_repeatable(command, "--tag", "TAG", chooser.tags, "Choose those that have this tag.");
  std::function<int()>& action = actions_.at(&command);
  action = [this, &command, &chooser, &keys, needs_some, chosen_action = action] {
    keys = choose_references(store_, chooser, keys);
    if (needs_some && keys.empty()) {
      throw UsageError(
          concat(lacks_experiment, ", or give --where; see `", full_name_of(command), " --help`"));
    }
    return chosen_action();
  };
  return chooser;
}

void CommandLine::add_filter(CLI::App& command, std::string& key) {
  auto& keys = keep<std::vector<std::string>>();
  std::function<int()>& action = actions_.at(&command);
  action = [&keys, &key, chosen_action = action] {
    if (keys.size() > 1) {
      throw UsageError(
          concat("this command takes one experiment, and ", keys.size(), " are chosen"));
    }
    key = keys.front();
    return chosen_action();
  };
  add_filter(command, keys, true);
  action = [&command, &keys, &key, filtered_action = action] {
    if (command.count("key") > 0) keys.push_back(key);
    return filtered_action();
  };
}

int run_command_line(int argc, char** argv) { return CommandLine().run(argc, argv); }

}  // namespace waypost::cli
