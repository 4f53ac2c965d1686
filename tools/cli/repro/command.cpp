#include "tools/cli/repro/command.hpp"

#include <unistd.h>

#include <algorithm>

#include "store/base/text.hpp"
#include "store/config/env_allowlist.hpp"
#include "tools/cli/repro/shell_line.hpp"

namespace waypost::cli {
namespace {

using store::concat;
using store::Json;
using store::Path;
using Words = std::vector<std::string>;

bool is_variable_name(const std::string& name) {
  return !name.empty() && std::ranges::all_of(name, [](char letter) {
    return store::is_letter_or_digit(letter) || letter == '_';
  });
}

bool is_python(const std::string& program) {
  return Path(program).filename().native().starts_with("python");
}

std::string with_commas(const Words& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : ",") + word;
  return text;
}

class CommandWriter {
 public:
  CommandWriter(const RecordedLaunch& original, const Rerun& rerun)
      : original_(&original), rerun_(&rerun), repetition_(&rerun.repetition) {}

  ShellCommand write() {
    line_.add("env");
    add_variables();
    add_choices();
    original_->is_of_trainer() ? add_trainer() : add_program();
    note_other_configs();
    std::ranges::copy(line_.notes(), std::back_inserter(notes_));
    return {concat("(cd ", shell_quote_printable(rerun_->directory.native()), " && ", preparation_,
                   line_.text(), ")"),
            notes_};
  }

 private:
  void add_variables() {
    Json given = original_->field("start", "variables");
    if (!given.is_object()) return;
    if (original_->is_of_trainer()) {
      given.erase("PYTHONPATH");
      if (original_->params.contains("threads"))
        given["OMP_NUM_THREADS"] = store::dump(original_->params.at("threads"));
    }
    for (const auto& [name, value] : store::allowlisted_variables()) {
      // This shell's may be what lets Python find anything at all.
      if (!given.contains(name) && name != "PYTHONPATH") line_.add(Words{"-u", name});
    }
    for (const auto& [name, value] : given.items()) {
      if (is_variable_name(name) && value.is_string())
        line_.add(concat(name, "=", value.get<std::string>()));
    }
  }

  /// Where it belongs and what it kept to itself, which any kind of program takes from these.
  void add_choices() {
    const auto set = [&](std::string_view name, const std::string& value) {
      if (!value.empty()) line_.add(concat(name, "=", value));
    };
    set("COMET_PROJECT_NAME", original_->project);
    set("COMET_WORKSPACE", original_->workspace);
    set("COMET_START_ONLINE", original_->field("launch", "online") == false ? "false" : "");
    set("WAYPOST_NO_CAPTURE", with_commas(original_->words("launch", "uncaptured")));
    set("WAYPOST_STORE", rerun_->store);
    set(agent::repetition_variable, repetition_->text());
  }

  void add_launcher(const Json& ranks) {
    if (!ranks.is_number_integer() || ranks <= 1) return;
    const bool is_slurms = original_->text("start", "launcher") == "srun";
    line_.add(Words{is_slurms ? "srun" : "mpirun", "-n", store::dump(ranks)});
  }

  void add_trainer() {
    add_launcher(original_->params.value("ranks", Json()));
    line_.add(Words{"waypost", "train", original_->text("recipe", "name")});
    line_.add(original_->words("recipe", "settings"));
    // A run that has no such parameter began before there was a second version.
    if (original_->text("recipe", "name") == "finetune")
      line_.add("data.version=" + store::dump(original_->params.value("data.version", Json(1))));
    line_.add("tracking.key=" + repetition_->key);
  }

  /// If the argument names a config that has changed, a copy of the stored one.
  std::string with_stored_config(const std::string& argument) {
    const std::size_t start = argument.find('=') + 1;
    const Path file = argument.substr(start);
    const auto changed = changed_configs_.find((rerun_->directory / file).lexically_normal());
    if (changed == changed_configs_.end() || changed->second.empty()) return argument;
    // Beside it, so that the paths in it still lead where they did.
    const Path copy =
        Path(file).replace_filename(concat(repetition_->parent.substr(0, 8), "-", file.filename()));
    preparation_ += concat(rerun_->export_command, shell_quote_printable(changed->second), " -o ",
                           shell_quote_printable(copy.native()), " && ");
    notes_.push_back(concat(file,
                            " has changed or is gone, so the command takes the stored one, as ",
                            copy, "; any secret in it is asterisks"));
    changed_configs_.erase(changed);
    return argument.substr(0, start) + copy.native();
  }

  void note_other_configs() {
    // The trainer's settings are all in the command.
    if (original_->is_of_trainer()) return;
    for (const auto& [file, name] : changed_configs_) {
      notes_.push_back(
          concat("the config ", file, " has changed or is gone, and no argument names it",
                 name.empty() ? ""
                              : concat("; the one that it read: ", rerun_->export_command,
                                       shell_quote_printable(name))));
    }
  }

  [[nodiscard]] Words program_words() const {
    Words words = original_->words("start", "command");
    if (words.empty() || std::ranges::count(words, "ipykernel_launcher") > 0 ||
        (words.size() == 1 && is_python(words[0]))) {
      throw Error(ErrorKind::not_found,
                  "it ran in a notebook or at a prompt, so no command repeats it");
    }
    // The name alone would find another environment's.
    const std::string python = original_->text("host", "executable");
    if (is_python(words[0]) && is_python(python) && access(python.c_str(), X_OK) == 0)
      words[0] = python;
    return words;
  }

  void add_program() {
    const bool has_wrapper = original_->field("launch", "wrapper").is_object();
    Words words = original_->words("start", "launcher_command");
    // A launcher of the wrapper has that in its own command.
    const bool is_whole = has_wrapper && !words.empty();
    if (words.empty()) {
      add_launcher(original_->field("start", "ranks"));
      words = program_words();
    }
    if (has_wrapper && !is_whole) {
      line_.add(Words{"waypost", "run", "--key", repetition_->key, "--"});
    } else if (!has_wrapper && original_->field("launch", "is_wrapped") == true) {
      line_.add(Words{"waypost", "run", "--"});
    }
    for (const std::string& argument : words) line_.add(with_stored_config(argument));
    const Json seed = original_->params.value("seed", Json());
    if (!seed.is_null() && store::lower_case(line_.text()).find("seed") == std::string::npos) {
      notes_.push_back(concat("its seed was ", store::dump(seed),
                              ", which no argument gave; the program must choose that again"));
    }
  }

  const RecordedLaunch* original_;
  const Rerun* rerun_;
  const agent::ReproContext* repetition_;
  std::map<Path, std::string> changed_configs_ = original_->changed_configs();
  std::string preparation_;
  ShellLine line_;
  Words notes_;
};

}  // namespace

ShellCommand command_for(const RecordedLaunch& original, const Rerun& rerun) {
  return CommandWriter(original, rerun).write();
}

}  // namespace waypost::cli
