#include "store/config/settings_file.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <memory>
#include <sstream>

#include "store/base/limits.hpp"
#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"

namespace waypost::store {
namespace {

void publish_privately(const Path& file, std::string_view text) {
  // Closed from its creation on: whoever opened it before a `chmod` could read on afterwards.
  const mode_t usual = ::umask(S_IRWXG | S_IRWXO);
  const std::unique_ptr<const mode_t, void (*)(const mode_t*)> restorer(
      &usual, [](const mode_t* mask) { ::umask(*mask); });
  TempFile scratch(file.parent_path());
  ::chmod(scratch.path().c_str(), S_IRUSR | S_IWUSR);  // A default ACL outranks the umask.
  scratch.append(text);
  scratch.publish_as(file);
}

std::string with_values(std::string text, const std::map<std::string, std::string>& values) {
  std::string lines_to_add;
  for (const auto& [key, value] : values) lines_to_add += concat(key, " = ", value, "\n");
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::erase(text, '\r');
  std::istringstream lines(text);
  std::string result;
  bool is_in_section = false;
  for (std::string line; std::getline(lines, line);) {
    const std::string plain = lower_case(trim(with_plain_spaces(line)));
    const bool is_heading = plain.starts_with('[');
    if (is_heading) is_in_section = trim(plain.substr(1, plain.find(']') - 1)) == "comet";
    const std::string key(trim(plain.substr(0, plain.find_first_of("=:"))));
    if (!is_in_section || !values.contains(key)) result += line + "\n";
    if (is_heading && is_in_section) result += std::exchange(lines_to_add, {});
  }
  return lines_to_add.empty() ? result : concat(result, "[comet]\n", lines_to_add);
}

}  // namespace

void save_settings(const Path& file, const std::map<std::string, std::string>& values) {
  // A link, as into a folder of dotfiles, stays one.
  const Path target = std::filesystem::weakly_canonical(std::filesystem::absolute(file));
  make_folders(target.parent_path());
  std::string before;
  if (is_present(target)) {
    before = read_file(target, mebibyte);
    publish_privately(concat(target, ".bak"), before);
  }
  publish_privately(target, with_values(decode_text_file(before), values));
}

}  // namespace waypost::store
