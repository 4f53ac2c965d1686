// `waypost login`: reads an API key from the terminal or a pipe, has the server check it, and saves
// it in the user's `.comet.config`. The key is never echoed or printed, and one that the server
// refuses is not saved.
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <memory>

#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "store/config/settings_file.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/terminal/standard_input.hpp"
#include "uploader/comet/folder_settings.hpp"
#include "uploader/uploader.hpp"

namespace waypost::cli {
namespace {

termios terminal_before;

void restore_terminal() { tcsetattr(STDIN_FILENO, TCSANOW, &terminal_before); }

extern "C" void leave_prompt(int signal) {
  restore_terminal();
  _exit(128 + signal);
}

/// Returns the line without the spaces and quotes that a pasted key may have around it.
std::string first_line_of_input() {
  constexpr std::size_t bytes_max = 8192;
  store::TextReader reader("stdin", read_stdin);
  const store::TextLine line = reader.next_line(bytes_max).value_or(store::TextLine());
  const std::string text = store::with_plain_spaces(std::string(line.text));
  const std::string_view key = store::trim(text);
  const bool is_quoted =
      key.size() > 1 && (key.front() == '"' || key.front() == '\'') && key.back() == key.front();
  return std::string(is_quoted ? key.substr(1, key.size() - 2) : key);
}

/// On a terminal, this prompts and turns the echo off. `has_one` says that a key is set already.
std::string ask_for_key(bool has_one) {
  if (tcgetattr(STDIN_FILENO, &terminal_before) != 0) return first_line_of_input();
  termios silent = terminal_before;
  silent.c_lflag &= ~static_cast<tcflag_t>(ECHO);
  std::ignore = std::signal(SIGINT, leave_prompt);
  tcsetattr(STDIN_FILENO, TCSANOW, &silent);
  std::cerr << (has_one ? "Comet API key (Enter keeps the one that is set): " : "Comet API key: ");
  // The echo must come back even if what was typed is refused.
  const std::unique_ptr<termios, void (*)(termios*)> restorer(&terminal_before, [](termios*) {
    restore_terminal();
    std::ignore = std::signal(SIGINT, SIG_DFL);
    std::cerr << '\n';
  });
  return first_line_of_input();
}

/// Returns the routing settings to save with the key, and unsets their variables. The server's
/// address is always saved, or the key would be offered to comet.com next time. Another setting is
/// saved only if the user has repeated in the environment what a file in the current folder says,
/// which is how that file is allowed.
std::map<std::string, std::string> routing_to_save(const store::Settings& settings) {
  std::map<std::string, std::string> values;
  for (const std::string_view key : uploader::routing_settings) {
    const std::string value = uploader::routing_value(settings, key);
    const std::string variable = store::variable_name("comet", key);
    const bool is_given = settings.source("comet", key) == variable;
    ::unsetenv(variable.c_str());
    const store::Settings from_files;
    const bool is_allowed = is_given && uploader::is_from_current_folder(from_files, key) &&
                            uploader::routing_value(from_files, key) == value;
    if (!value.empty() && (key == "url_override" || is_allowed)) values.emplace(key, value);
  }
  return values;
}

}  // namespace

int login() {
  const std::string file = store::Settings::user_config_path();
  if (file.empty())
    throw Error(ErrorKind::invalid,
                "there is no home folder to save the API key in; set COMET_CONFIG to a file");
  store::Settings settings;
  for (const std::string& warning : settings.warnings()) print_error(warning);
  // A script that has set the variable may have left stdin open, with nothing to come.
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
  if (store::get_env("COMET_API_KEY").empty() || isatty(STDIN_FILENO) != 0 ||
      poll(&input, 1, 1000) > 0) {
    const std::string typed = ask_for_key(!settings.get("comet", "api_key").empty());
    if (!typed.empty()) settings.set("comet", "api_key", typed);
  }
  const std::string key = settings.get("comet", "api_key");
  if (key.empty())
    throw Error(ErrorKind::invalid, "no API key was given; type it at the prompt, or pipe it in");

  uploader::Uploader uploader(settings, {});
  std::string workspaces;
  for (const std::string& name : uploader.workspaces())
    workspaces += (workspaces.empty() ? "" : ", ") + name;
  std::map<std::string, std::string> values = routing_to_save(settings);
  values["api_key"] = key;
  store::save_settings(file, values);
  print_line(concat(uploader.server().origin, " accepts the key",
                    workspaces.empty() ? "" : "; your workspaces: ", workspaces, "; saved in ",
                    file));
  if (const store::Settings now; now.get("comet", "api_key") != key) {
    print_error(concat("the key in ", now.source("comet", "api_key"),
                       " takes precedence here; remove that one to use the saved key"));
  }
  return exit_ok;
}

}  // namespace waypost::cli
