#include "tools/cli/repro/command.hpp"

#include <unistd.h>

#include <algorithm>

#include "agent/repetition.hpp"
#include "store/conditions.hpp"
#include "store/redactor.hpp"
#include "store/text.hpp"

namespace waypost::cli {
namespace {

using store::concat;
using store::Json;
using store::Path;
using Words = std::vector<std::string>;

/// With any byte that a terminal would obey left to `printf`.
std::string pasteable(std::string_view text) {
  std::string word;
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    const bool is_c1 =
        at + 1 < text.size() && byte == 0xC2 && static_cast<unsigned char>(text[at + 1]) < 0xA0;
    if ((byte >= ' ' && byte != 0x7F && !is_c1) || byte == '\n') {
      plain += text[at];
      continue;
    }
    if (!plain.empty()) word += store::shell_word(std::exchange(plain, {}));
    word += "\"$(printf '";
    for (const unsigned char part : text.substr(at, is_c1 ? 2 : 1))
      word += concat("\\", part >> 6U, (part >> 3U) & 7U, part & 7U);
    word += "')\"";
    at += is_c1 ? 1 : 0;
  }
  return plain.empty() && !word.empty() ? word : word + store::shell_word(plain);
}

bool is_variable_name(const std::string& name) {
  return !name.empty() && name.find_first_not_of(
                              "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789") ==
                              std::string::npos;
}

class CommandWriter {
 public:
  CommandWriter(const Original& original, const Rerun& rerun)
      : original_(&original), rerun_(&rerun) {}

  ShellCommand write() {
    const std::string variables = variable_words();
    const std::string program = original_->is_of_trainer() ? trainer_words() : program_words();
    return {concat("(cd ", pasteable(rerun_->directory.native()), " && ", preparation_, "env",
                   variables, program, ")"),
            notes_};
  }

 private:
  /// After a blank. A secret that was masked becomes a variable that the user must set.
  std::string word(std::string_view text) {
    if (!store::has_mask(text)) return " " + pasteable(text);
    std::string written = " ";
    for (std::size_t at = 0; (at = text.find("****")) != std::string_view::npos;) {
      const std::string name = concat("SECRET_", ++secrets_);
      written += concat(at == 0 ? "" : pasteable(text.substr(0, at)), "\"${", name, ":?}\"");
      notes_.push_back(concat("a secret was not stored; set ", name, " to it first"));
      text.remove_prefix(std::min(text.find_first_not_of('*', at), text.size()));
    }
    return text.empty() ? written : written + pasteable(text);
  }

  std::string variable_words() {
    Json given = original_->field("launch", "variables");
    const bool were_recorded = given.is_object();
    if (!were_recorded) given = Json::object();
    if (original_->is_of_trainer()) {
      given.erase("PYTHONPATH");
      if (original_->params.contains("threads"))
        given["OMP_NUM_THREADS"] = store::dump(original_->params.at("threads"));
    }
    std::string text;
    for (const auto& [name, value] : store::telling_variables()) {
      // This shell's may be what lets Python find anything at all.
      if (were_recorded && !given.contains(name) && name != "PYTHONPATH")
        text += " -u" + word(name);
    }
    for (const auto& [name, value] : given.items()) {
      if (is_variable_name(name) && value.is_string())
        text += word(concat(name, "=", value.get<std::string>()));
    }
    return text + word("WAYPOST_STORE=" + rerun_->store.native()) +
           word(concat(agent::repetition_variable, "=", rerun_->key, ":", rerun_->parent,
                       rerun_->step ? concat(":", *rerun_->step) : ""));
  }

  std::string launcher_words(const Json& ranks) {
    if (!ranks.is_number_integer() || ranks <= 1) return {};
    return concat(original_->text("launch", "launcher") == "srun" ? " srun" : " mpirun", " -n ",
                  store::dump(ranks));
  }

  std::string trainer_words() {
    std::string text = launcher_words(original_->params.value("ranks", Json())) + " waypost train" +
                       word(original_->text("recipe", "name"));
    for (const std::string& setting : original_->words("recipe", "settings")) text += word(setting);
    if (!rerun_->project.empty()) text += word("tracking.project=" + rerun_->project);
    return text + word("tracking.key=" + rerun_->key);
  }

  /// If the argument names a config that was stored and has changed since, a copy of the stored
  /// one.
  std::string with_stored_config(const std::string& argument) {
    const std::size_t start = argument.find('=') + 1;
    const Path file = argument.substr(start);
    const store::LoggedFile* const stored = original_->file(file.filename());
    const Words endings{".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".gin"};
    if (stored == nullptr || std::ranges::count(endings, file.extension().native()) == 0 ||
        !differs_from_stored(rerun_->directory / file, *stored))
      return argument;
    // Beside it, so that the paths in it still lead where they did.
    const Path copy =
        Path(file).replace_filename(concat(rerun_->parent.substr(0, 8), "-", file.filename()));
    preparation_ += concat(rerun_->export_command, pasteable(stored->label.name), " -o ",
                           pasteable(copy.native()), " && ");
    notes_.push_back(concat(file,
                            " has changed or is gone, so the command takes the stored one, as ",
                            copy, "; any secret in it is asterisks"));
    return argument.substr(0, start) + copy.native();
  }

  std::string program_words() {
    std::string text;
    if (original_->field("launch", "is_wrapped") == true) {
      text = " waypost run --key " + rerun_->key +
             (rerun_->project.empty() ? "" : " --project" + word(rerun_->project)) + " --";
    }
    Words words = original_->words("launch", "launcher_command");
    if (words.empty()) {
      text += launcher_words(original_->field("launch", "ranks"));
      words = original_->words("host", "command");
      // The name alone would find another environment's.
      const std::string python = original_->field("host", "python_version").is_null()
                                     ? ""
                                     : original_->text("host", "executable");
      if (!words.empty() && Path(words[0]).filename().native().starts_with("python") &&
          access(python.c_str(), X_OK) == 0)
        words[0] = python;
    }
    if (words.empty() || std::ranges::count(words, "ipykernel_launcher") > 0 ||
        (words.size() == 1 && Path(words[0]).filename().native().starts_with("python"))) {
      throw Error(ErrorKind::not_found,
                  "it ran in a notebook or at a prompt, so no command repeats it");
    }
    for (const std::string& argument : words) text += word(with_stored_config(argument));
    note_unset_seed(text);
    return text;
  }

  void note_unset_seed(const std::string& command) {
    const Json seed = original_->params.value("seed", Json());
    if (seed.is_null() ||
        store::lower_case(command + store::dump(original_->field("launch", "variables")))
                .find("seed") != std::string::npos)
      return;
    notes_.push_back(concat("its seed was ", store::dump(seed),
                            ", which no argument gave; the program must choose that again"));
  }

  const Original* original_;
  const Rerun* rerun_;
  std::string preparation_;
  Words notes_;
  int secrets_ = 0;
};

}  // namespace

ShellCommand command_for(const Original& original, const Rerun& rerun) {
  return CommandWriter(original, rerun).write();
}

}  // namespace waypost::cli
