#include "store/config/settings_file.hpp"

#include <sys/stat.h>

#include <memory>

#include "store/base/limits.hpp"
#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "store/config/settings_syntax.hpp"

namespace waypost::store {
namespace {

void write_privately(const Path& file, std::string_view text) {
  // The file is private from its creation on: whoever opened it before a `chmod` could read on.
  const mode_t usual = ::umask(S_IRWXG | S_IRWXO);
  const std::unique_ptr<const mode_t, void (*)(const mode_t*)> restorer(
      &usual, [](const mode_t* mask) { ::umask(*mask); });
  TempFile temporary(file.parent_path());
  ::chmod(temporary.path().c_str(), S_IRUSR | S_IWUSR);  // A default ACL outranks the umask.
  temporary.append(text);
  temporary.rename_to(file);
}

/// Puts the values below the first `[comet]`, and drops the lines that had their keys.
std::string with_values(std::string_view bytes, const std::map<std::string, std::string>& values) {
  std::string lines_to_add;
  for (const auto& [key, value] : values) lines_to_add += concat(key, " = ", value, "\n");
  TextReader reader("", bytes);
  std::string result;
  bool is_in_section = false;
  while (const auto line = reader.next_unchecked_line()) {
    const IniLine parsed = parse_ini_line(line->text);
    if (parsed.section) is_in_section = lower_case(*parsed.section) == "comet";
    if (!is_in_section || !values.contains(lower_case(parsed.key)))
      result += concat(line->text, "\n");
    if (parsed.section && is_in_section) result += std::exchange(lines_to_add, {});
  }
  return lines_to_add.empty() ? result : concat(result, "[comet]\n", lines_to_add);
}

}  // namespace

void save_settings(const Path& file, const std::map<std::string, std::string>& values) {
  // A symbolic link, as into a folder of dotfiles, is followed and not replaced.
  const Path target = std::filesystem::weakly_canonical(std::filesystem::absolute(file));
  make_folders(target.parent_path());
  std::string before;
  if (is_present(target)) {
    before = read_file(target, mebibyte);
    write_privately(concat(target, ".bak"), before);
  }
  write_privately(target, with_values(before, values));
}

}  // namespace waypost::store
