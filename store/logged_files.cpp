#include "store/logged_files.hpp"

#include <set>
#include <tuple>

#include <waypost/error.hpp>

#include "store/limits.hpp"
#include "store/naming.hpp"
#include "store/text.hpp"

namespace waypost::store {

FileEvent take_file(const Path& folder, std::string_view attempt, const Path& source,
                    std::string_view name, std::optional<std::int64_t> step) {
  check_name("file name", name);
  const Path temporary = folder / temporary_name(attempt);
  std::string data;
  std::optional<File> copy;
  std::uint64_t copied = 0;
  FileDigest digest;
  try {
    // One pass, so that the hash is of the bytes kept even if the source is changing.
    digest = digest_file(source, [&](std::string_view block) {
      data += block;
      if (!copy && data.size() <= inline_file_bytes_max) return;
      if (!copy) copy = File::create(temporary);
      copy->write_at(copied, data);
      copied += data.size();
      data.clear();
    });
    if (copy) {
      copy->sync();
      make_folders(folder / files_folder);
      rename_synced(temporary, folder / files_folder / digest.hash);
    }
  } catch (const Error&) {
    try_remove_tree(temporary);
    throw;
  }
  return {.json = dump({{"name", name},
                        {"hash", digest.hash},
                        {"bytes", digest.bytes},
                        {"step", step ? Json(*step) : Json()},
                        {"inline", !copy}}),
          .data = std::move(data)};
}

std::vector<LoggedFile> logged_files(const Experiment& experiment) {
  std::vector<LoggedFile> files;
  std::set<std::tuple<std::string, std::string, std::optional<std::int64_t>>> seen;
  for (const HistoryEvent& event : experiment.history().events) {
    if (event.kind != "file") continue;
    const Json& body = event.body;
    LoggedFile file{.name = body.at("name"),
                    .digest = {.hash = body.at("hash"), .bytes = body.at("bytes")},
                    .step = {},
                    .path = {},
                    .event = &event};
    if (!body.at("step").is_null()) file.step = body.at("step").get<std::int64_t>();
    if (!body.at("inline").get<bool>()) {
      file.path = inside(experiment.folder() / files_folder, file.digest.hash);
    }
    if (seen.emplace(file.name, file.digest.hash, file.step).second)
      files.push_back(std::move(file));
  }
  return files;
}

void verify_file(const Path& file, const FileDigest& digest) {
  if (!is_present(file)) throw Error(ErrorKind::damaged, concat(file, " is missing"));
  if (digest_file(file) != digest) {
    throw Error(ErrorKind::damaged, concat(file, " is damaged: it does not match its hash"));
  }
}

}  // namespace waypost::store
