#include "tools/cli/repro/command.hpp"

#include <unistd.h>

#include <algorithm>

#include <fmt/ranges.h>

#include "store/base/text.hpp"
#include "store/config/env_allowlist.hpp"
#include "tools/cli/repro/shell_line.hpp"

namespace waypost::cli {
namespace {

using Arguments = std::vector<std::string>;

bool is_variable_name(const std::string& name) {
  return !name.empty() && std::ranges::all_of(name, [](char character) {
    return store::is_letter_or_digit(character) || character == '_';
  });
}

bool is_python(const std::string& program) {
  return Path(program).filename().native().starts_with("python");
}

class CommandWriter {
 public:
  CommandWriter(const RecordedLaunch& launch, const Rerun& rerun)
      : launch_(&launch), rerun_(&rerun), context_(&rerun.context) {}

  ShellCommand write() {
    line_.add("env");
    add_variables();
    add_choices();
    launch_->is_of_trainer() ? add_trainer() : add_program();
    note_other_configs();
    std::ranges::copy(line_.notes(), std::back_inserter(notes_));
    return {concat("(cd ", shell_quote_printable(rerun_->directory.native()), " && ", preparation_,
                   line_.text(), ")"),
            notes_};
  }

 private:
  /// Sets the recorded variables, and unsets those of the allowlist that only this shell has.
  void add_variables() {
    Json given = launch_->field("start", "variables");
    if (!given.is_object()) return;
    if (launch_->is_of_trainer()) {
      given.erase("PYTHONPATH");
      if (launch_->params.contains("threads"))
        given["OMP_NUM_THREADS"] = store::dump(launch_->params.at("threads"));
    }
    for (const auto& [name, value] : store::allowlisted_variables()) {
      // This shell's PYTHONPATH stays, since it may be what lets Python find anything at all.
      if (!given.contains(name) && name != "PYTHONPATH") line_.add(Arguments{"-u", name});
    }
    for (const auto& [name, value] : given.items()) {
      if (is_variable_name(name) && value.is_string())
        line_.add(concat(name, "=", value.get<std::string>()));
    }
  }

  /// Passes on the project, the store and what was not captured, as variables that every kind of
  /// program reads.
  void add_choices() {
    const auto set = [&](std::string_view name, const std::string& value) {
      if (!value.empty()) line_.add(concat(name, "=", value));
    };
    set("COMET_PROJECT_NAME", launch_->project);
    set("COMET_WORKSPACE", launch_->workspace);
    set("COMET_START_ONLINE", launch_->field("launch", "online") == false ? "false" : "");
    set("WAYPOST_NO_CAPTURE",
        fmt::format("{}", fmt::join(launch_->arguments("launch", "uncaptured"), ",")));
    set("WAYPOST_STORE", rerun_->store);
    set(agent::repro_variable, context_->text());
  }

  void add_launcher(const Json& ranks) {
    if (!ranks.is_number_integer() || ranks <= 1) return;
    const bool is_slurms = launch_->text("start", "launcher") == "srun";
    line_.add(Arguments{is_slurms ? "srun" : "mpirun", "-n", store::dump(ranks)});
  }

  /// Ranks that neither `srun` nor `mpirun` started are repeated by torchrun, with its old options.
  void add_trainers_launcher(const Json& ranks) {
    if (!launch_->text("start", "launcher").empty() || !ranks.is_number_integer() || ranks <= 1) {
      add_launcher(ranks);
      return;
    }
    const Arguments old = launch_->arguments("start", "launcher_command");
    const auto trainer = std::ranges::find_if(old, [](const Path& word) {
      return word.filename() == "waypost" || word.filename() == "waypost-train";
    });
    line_.add(trainer != old.end()
                  ? Arguments(old.begin(), trainer)
                  : Arguments{"torchrun", "--nproc-per-node=" + store::dump(ranks), "--no-python"});
  }

  void add_trainer() {
    add_trainers_launcher(launch_->params.value("ranks", Json()));
    line_.add(Arguments{"waypost", "train", launch_->text("recipe", "name")});
    line_.add(launch_->arguments("recipe", "settings"));
    // A run without the parameter `data.version` began before there was a second version, so it is
    // repeated with version 1.
    if (launch_->text("recipe", "name") == "finetune")
      line_.add("data.version=" + store::dump(launch_->params.value("data.version", Json(1))));
    line_.add("tracking.key=" + context_->key);
  }

  /// Returns the argument as it is, unless it names a config file that has changed. The command
  /// then first exports the stored config, and the argument names that copy.
  std::string with_stored_config(const std::string& argument) {
    const std::size_t start = argument.find('=') + 1;
    const Path file = argument.substr(start);
    const auto changed = changed_configs_.find((rerun_->directory / file).lexically_normal());
    if (changed == changed_configs_.end() || changed->second.empty()) return argument;
    // The copy goes beside the original, so that relative paths in it still lead where they did.
    const Path copy =
        Path(file).replace_filename(concat(context_->parent.substr(0, 8), "-", file.filename()));
    preparation_ += concat(rerun_->export_command, shell_quote_printable(changed->second), " -o ",
                           shell_quote_printable(copy.native()), " && ");
    notes_.push_back(concat(file,
                            " has changed or is gone, so the command takes the stored one, as ",
                            copy, "; any secret in that copy is replaced by asterisks"));
    changed_configs_.erase(changed);
    return argument.substr(0, start) + copy.native();
  }

  void note_other_configs() {
    // The trainer's settings are all in the command.
    if (launch_->is_of_trainer()) return;
    for (const auto& [file, name] : changed_configs_) {
      notes_.push_back(
          concat("the config ", file, " has changed or is gone, and no argument names it",
                 name.empty() ? ""
                              : concat("; the one that it read: ", rerun_->export_command,
                                       shell_quote_printable(name))));
    }
  }

  [[nodiscard]] Arguments program_arguments() const {
    Arguments arguments = launch_->arguments("start", "command");
    if (arguments.empty() || std::ranges::count(arguments, "ipykernel_launcher") > 0 ||
        (arguments.size() == 1 && is_python(arguments[0]))) {
      throw Error(ErrorKind::not_found,
                  "it ran in a notebook or at a prompt, so no command repeats it");
    }
    // The recorded interpreter is used if it is here, since `python` may find another
    // environment's.
    const std::string python = launch_->text("host", "executable");
    if (is_python(arguments[0]) && is_python(python) && access(python.c_str(), X_OK) == 0)
      arguments[0] = python;
    return arguments;
  }

  void add_program() {
    const bool has_wrapper = launch_->field("launch", "wrapper").is_object();
    Arguments arguments = launch_->arguments("start", "launcher_command");
    // If a launcher started `waypost run`, the launcher's command already includes the wrapper.
    const bool is_whole = has_wrapper && !arguments.empty();
    if (arguments.empty()) {
      add_launcher(launch_->field("start", "ranks"));
      arguments = program_arguments();
    }
    if (has_wrapper && !is_whole) {
      line_.add(Arguments{"waypost", "run", "--key", context_->key, "--"});
    } else if (!has_wrapper && launch_->field("launch", "is_wrapped") == true) {
      line_.add(Arguments{"waypost", "run", "--"});
    }
    for (const std::string& argument : arguments) line_.add(with_stored_config(argument));
    const Json seed = launch_->params.value("seed", Json());
    if (!seed.is_null() && store::lower_case(line_.text()).find("seed") == std::string::npos) {
      notes_.push_back(concat("its seed was ", store::dump(seed),
                              ", which no argument gave; the program must choose that again"));
    }
  }

  const RecordedLaunch* launch_;
  const Rerun* rerun_;
  const agent::ReproContext* context_;
  std::map<Path, std::string> changed_configs_ = launch_->changed_configs();
  std::string preparation_;
  ShellLine line_;
  Arguments notes_;
};

}  // namespace

ShellCommand command_for(const RecordedLaunch& launch, const Rerun& rerun) {
  return CommandWriter(launch, rerun).write();
}

}  // namespace waypost::cli
