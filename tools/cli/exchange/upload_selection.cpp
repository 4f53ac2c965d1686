#include "tools/cli/exchange/upload_selection.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "store/base/text.hpp"
#include "store/bundle/merging.hpp"
#include "store/format/file_names.hpp"
#include "store/index/resolve.hpp"
#include "tools/cli/exchange/incoming_files.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/signals.hpp"
#include "tools/cli/terminal/output.hpp"
#include "uploader/ledger/state_folder.hpp"

namespace waypost::cli {
namespace {

/// Returns nothing if `reference` names a file. Otherwise it returns the experiment's key, or the
/// reference itself if it means none. A key wins over a file of the same name, and an experiment's
/// name over a folder.
std::optional<std::string> key_unless_file(const std::string& reference, const store::Store& runs,
                                           store::Resolver& resolver) {
  if (store::is_key(reference) && runs.has(reference)) return reference;
  std::error_code absent;
  if (std::filesystem::is_regular_file(reference, absent)) return std::nullopt;
  try {
    return resolver.resolve(reference);
  } catch (const Error& error) {
    const bool is_file = error.kind() == ErrorKind::not_found &&
                         (std::filesystem::exists(reference, absent) ||
                          reference.find_first_of("./") != std::string::npos);
    return is_file ? std::nullopt : std::optional(reference);
  }
}

/// Makes `root` if need be, and merges the package's records into it. Returns their folder.
Path merge_records(const store::ExperimentPackage& package, const Path& root) {
  store::make_folders(root);
  store::merge_package(package, root, store::PayloadMode::left_behind);
  return root / package.key;
}

}  // namespace

UploadSelection::UploadSelection(const std::string& store_path, const UploadArguments& arguments,
                                 const uploader::ServerTraits& server) {
  const bool is_dry_run = arguments.dry_run;
  const store::Store runs(store_path, store::Settings());
  std::vector<std::string> files;
  std::vector<std::string> names;
  store::Resolver resolver(runs);
  for (const std::string& reference : arguments.keys) {
    const std::optional<std::string> key = key_unless_file(reference, runs, resolver);
    (key ? names : files).push_back(key.value_or(reference));
  }
  if (files.empty() || !names.empty()) {
    store = existing_store(store_path);
    keys = select_keys(*store, names, arguments.watch ? NewKeys::accepted : NewKeys::refused);
    for (const std::string& key : keys) in_store.push_back(store->folder_of(key));
  }
  if (files.empty()) return;

  unwind_at_signals();
  kept_ = uploader::state_folder() / uploader::carried_folder / server.id;
  const IncomingHandler handler{[&](const store::ExperimentPackage& package,
                                    const std::shared_ptr<store::TempFolder>& scratch) {
                                  const std::size_t packaged_before = packaged_files.size();
                                  add_package(package, is_dry_run);
                                  if (packaged_files.size() > packaged_before)
                                    unpacked_.push_back(scratch);
                                },
                                [](const uploader::Receipt& /*copy*/, const Path& file) {
                                  throw Error(
                                      ErrorKind::invalid,
                                      concat(file, " is a receipt, which `waypost import` takes"));
                                }};
  // The copies must be no more open than the files that they come from, which may be private.
  const mode_t usual_mask = ::umask(S_IRWXG | S_IRWXO);
  is_whole = open_incoming_files(files, handler);
  ::umask(usual_mask);
  if (is_whole && from_files.empty())
    print_line("the files hold no experiment, so there is nothing to send");
}

Path UploadSelection::merge_in_scratch(const store::ExperimentPackage& package,
                                       const Path& subfolder) {
  try {
    if (!scratch_) scratch_.emplace();
    const Path root = scratch_->path() / subfolder;
    const Path earlier = kept_ / subfolder / package.key;
    store::make_folders(root);
    std::error_code absent;
    if (earlier.is_absolute() && !store::is_present(root / package.key))
      copy(earlier, root / package.key, std::filesystem::copy_options::recursive, absent);
    return merge_records(package, root);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::io) throw;
    throw Error(ErrorKind::io,
                concat(error.what(), "; its records need room in XDG_STATE_HOME or TMPDIR"));
  }
}

void UploadSelection::add_package(const store::ExperimentPackage& package, bool is_dry_run) {
  // Anonymized bundles are kept apart, or the names in an earlier bundle of the same key would be
  // sent in place of the anonymous ones.
  const Path subfolder = package.is_anonymized() ? "anonymized" : "plain";
  Path folder;
  if (!is_dry_run && !scratch_) {
    try {
      uploader::make_state_folder(uploader::carried_folder);
      folder = merge_records(package, kept_ / subfolder);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::io) throw;
      print_error(concat("the ledger cannot be kept (", error.what(),
                         "), so the next upload must read the server back; to keep it, set "
                         "XDG_STATE_HOME to a folder of your own that has room"));
    }
  }
  if (folder.empty()) {
    folder = merge_in_scratch(package, subfolder);
    std::ranges::replace(from_files, kept_ / subfolder / package.key, folder);
  }
  for (const store::PackageEntry& entry : package.entries) {
    if (store::kind_of_entry(entry.path) == store::PackageEntry::Kind::payload)
      packaged_files.emplace(entry.digest.hash, entry.content);
  }
  if (std::ranges::count(from_files, folder) == 0) from_files.push_back(folder);
}

}  // namespace waypost::cli
