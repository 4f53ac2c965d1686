#include "tests/rigs/flags.hpp"

#include <cstdio>
#include <filesystem>
#include <memory>
#include <stdexcept>

#include "store/base/text.hpp"

namespace waypost::test {
namespace {

Flags run_flags_script() {
  const auto script = std::filesystem::read_symlink("/proc/self/exe").replace_filename("flags.py");
  const std::string command = "python3 -B " + store::shell_quote(script.string());
  // NOLINTNEXTLINE(bugprone-command-processor): the command's one variable part is quoted.
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen(command.c_str(), "r"), pclose);
  Flags answer = output ? Flags::parse(output.get(), nullptr, false) : Flags();
  if (!answer.is_object()) throw std::runtime_error("`" + command + "` gave no flags");
  return answer;
}

const Flags& resolved_flags() {
  static const Flags answer = run_flags_script();
  return answer;
}

}  // namespace

const Flags& flags() { return resolved_flags().at("values"); }

std::string shell_assignments(const Flags& values) {
  std::string line;
  for (const auto& [name, value] : values.items()) {
    // A value that differs from the environment's is a sweep's choice: a seed, or a name.
    const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    const std::string word = value == flags().at(name)
                                 ? resolved_flags().at("assignments").value(name, "")
                                 : name + "=" + store::shell_quote(text);
    if (!word.empty()) line += word + " ";
  }
  return line;
}

}  // namespace waypost::test
