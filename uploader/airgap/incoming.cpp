#include "uploader/airgap/incoming.hpp"

#include <algorithm>

#include <waypost/error.hpp>

#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "store/bundle/bundle_format.hpp"
#include "store/bundle/bundle_reader.hpp"
#include "uploader/archive/archive_reader.hpp"
#include "uploader/comet/zip.hpp"

namespace waypost::uploader {
namespace {

std::string start_of(const Path& file) { return store::File::open_to_read(file).read_at(0, 64); }

bool is_document(std::string_view start) {
  return store::decode_text_file(start).starts_with(R"({"checksum":")");
}

}  // namespace

bool is_worth_opening(const Path& file) {
  try {
    if (file.filename().native().starts_with('.') || !is_regular_file(file)) return false;
    const std::string extension = store::lower_case(file.extension().native());
    const bool is_part =
        extension.size() == 4 && store::parse_number<unsigned>(extension.substr(1));
    return extension == ".zip" || extension == ".bundle" || is_part ||
           start_of(file).starts_with(store::bundle_magic);
  } catch (const std::exception&) {
    return true;  // Opening it says what is wrong.
  }
}

bool is_bundle_or_archive(const Path& file) {
  const std::string start = start_of(file);
  if (!start.starts_with("PK")) return start.starts_with(store::bundle_magic);
  try {
    return ZipReader(file).find("messages.json").has_value();
  } catch (const Error&) {
    return false;
  }
}

bool starts_like_incoming(const Path& file) {
  const std::string start = start_of(file);
  return start.starts_with(store::bundle_magic) || is_document(start) ||
         start.starts_with("PK\3\4") || start.starts_with("PK\5\6");
}

bool looks_like_receipt(const Path& file) { return is_document(start_of(file)); }

Incoming open_incoming(const Path& file) {
  std::error_code absent;
  if (exists(file, absent) && !is_regular_file(file, absent)) {
    throw Error(ErrorKind::invalid,
                concat(file, is_directory(file, absent)
                                 ? " has no bundle or archive in it; to upload a store, use --store"
                                 : " is not a regular file; save it as one first"));
  }
  const std::string start = start_of(file);
  if (start.starts_with(store::bundle_magic)) return {.packages = store::read_bundle(file)};
  if (is_document(start)) return {.receipts = read_receipts(file)};
  if (!start.starts_with("PK")) {
    throw Error(
        ErrorKind::invalid,
        concat(file, start.empty()
                         ? " is empty; copy it again"
                         : " is not a bundle, Comet archive or receipt, or its start was altered; "
                           "a split bundle needs its first part beside the others"));
  }
  const auto scratch = std::make_shared<store::TempFolder>();
  ConvertedArchive archive = convert_archive(file, *scratch);
  return {.packages = {std::move(archive.package)},
          .warnings = std::move(archive.warnings),
          .problems = std::move(archive.problems),
          .scratch = scratch};
}

std::vector<Path> files_among(const std::vector<std::string>& names) {
  std::vector<Path> files;
  const auto add = [&](const Path& file) {
    Path first = store::first_part_of(file);
    if (std::ranges::count(files, first) == 0) files.push_back(std::move(first));
  };
  for (const Path name : names) {
    std::error_code absent;
    std::vector<std::string> inside =
        is_directory(name, absent) ? store::list_folder(name) : std::vector<std::string>();
    std::erase_if(inside, [&](const std::string& one) { return !is_worth_opening(name / one); });
    for (const std::string& one : inside) add(name / one);
    if (inside.empty()) add(name);
  }
  return files;
}

}  // namespace waypost::uploader
