// `waypost bundle`, which writes experiments into one file to be carried across an air gap.
// uploader/airgap/packing.hpp chooses what goes in, and store/bundle/bundle_writer.hpp writes the
// file. This file handles the options, and reports what was left out.

#include <unistd.h>

#include <cmath>
#include <limits>

#include "store/base/text.hpp"
#include "store/bundle/bundle_format.hpp"
#include "store/bundle/bundle_writer.hpp"
#include "store/outbound/outbound_filter.hpp"
#include "store/read/labels.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/exchange/package_listing.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/signals.hpp"
#include "tools/cli/terminal/output.hpp"
#include "uploader/airgap/packing.hpp"

namespace waypost::cli {
namespace {

constexpr std::uint64_t fat_file_bytes_max = std::numeric_limits<std::uint32_t>::max();

/// Parses a size such as `700M`, `2 GiB` or `1.5g`, in powers of 1,024. Throws `UsageError`.
std::uint64_t parse_size(const std::string& text) {
  const std::string size = store::lower_case(store::trim(text));
  const std::size_t unit_at = std::min(size.find_first_not_of("0123456789."), size.size());
  const std::string_view unit = store::trim(std::string_view(size).substr(unit_at));
  const std::size_t power = unit.empty() ? 0 : std::string_view("bkmgt").find(unit.front());
  const std::string_view rest = unit.substr(unit.empty() ? 0 : 1);
  const double bytes =
      store::parse_number<double>(size.substr(0, unit_at)).value_or(0) * std::pow(1024, power);
  if (power == std::string_view::npos || (!rest.empty() && rest != "b" && rest != "ib") ||
      bytes < 1024 || bytes > 0x1p60) {
    throw UsageError(concat("--split ", store::in_quotes(text),
                            " is not a size of at least 1K; write it like 700M or 4G"));
  }
  // Whoever says 4G means FAT, whose files end one byte short of that.
  const auto whole = static_cast<std::uint64_t>(bytes);
  return whole == fat_file_bytes_max + 1 ? fat_file_bytes_max : whole;
}

std::uint64_t part_bytes_for(const BundleArguments& arguments, const Path& folder) {
  if (arguments.split && !arguments.split->empty()) return parse_size(*arguments.split);
  const bool is_for_fat = arguments.split || store::filesystem_of(folder).name == "FAT";
  return is_for_fat ? fat_file_bytes_max : std::numeric_limits<std::uint64_t>::max();
}

uploader::PackingOptions packing_options(const BundleArguments& arguments) {
  uploader::PackingOptions options{.strips_names = arguments.anonymize,
                                   .sends_secrets = arguments.sends_secrets};
  if (arguments.unsent) {
    options.checkpoints = store::CheckpointChoice::best_and_last;
    options.unsent_to = uploader::LedgerChoice::configured(arguments.to);
  }
  if (!arguments.checkpoints.empty())
    options.checkpoints = parse_checkpoint_choice(arguments.checkpoints);
  return options;
}

/// Writes one bundle, or in a dry run lists what it would hold.
class Bundler {
 public:
  explicit Bundler(const BundleArguments& arguments) : options_(packing_options(arguments)) {
    if (arguments.dry_run) {
      // A dry run still rejects a wrong `--split`.
      part_bytes_for(arguments, ".");
      return;
    }
    file_ = output_file(arguments.output);
    writer_.emplace(file_, part_bytes_for(arguments, file_.parent_path()));
  }

  /// Adds an experiment. A failure is reported and costs only that experiment, unless the bundle
  /// itself or the temporary folder cannot be written.
  void add(const Path& folder) {
    constexpr int tries_max = 5;
    for (int tries = 1;; ++tries) {
      try {
        try_to_add(folder);
        return;
      } catch (const std::exception& error) {
        // A file has vanished: a live run pruned a checkpoint meanwhile, and so has a newer one.
        const auto* const ours = dynamic_cast<const Error*>(&error);
        if (ours != nullptr && ours->kind() == ErrorKind::not_found && tries < tries_max) continue;
        if (writer_ && writer_->has_failed()) throw;
        throw_if_temp_folder_failed(error);
        print_error(concat(store::experiment_label(folder), ": left out: ", error.what()));
        is_complete_ = false;
        has_lost_experiment_ = true;
        return;
      }
    }
  }

  /// Publishes the bundle, and returns the exit status. A bundle that lost an experiment never
  /// replaces an existing file.
  int finish() {
    const std::string contents =
        concat(store::pluralize(experiments_, "experiment"), " (",
               store::format_bytes(writer_ ? writer_->size() : bytes_), ")");
    if (writer_ && has_lost_experiment_ && (experiments_ == 0 || store::is_present(file_))) {
      throw Error(ErrorKind::io,
                  concat(file_, experiments_ == 0 ? " is not written, since it would hold nothing"
                                                  : " stays as it was, since the new bundle would "
                                                    "lack an experiment; name another file"));
    }
    if (writer_) {
      const std::vector<Path> parts = writer_->finish();
      remember_reported_secrets();
      print_line(concat("bundled ", contents, " in ", parts.front(),
                        parts.size() == 1 ? ""
                                          : concat(" to ", parts.back().filename(), "; keep the ",
                                                   parts.size(), " parts together")));
    } else {
      print_line(concat("would bundle ", contents));
    }
    return is_complete_ ? exit_ok : exit_failure;
  }

 private:
  /// A failure in `TMPDIR` is not one experiment's fault, and would hit the others too.
  void throw_if_temp_folder_failed(const std::exception& error) const {
    if (std::string_view(error.what()).find(temp_.path().native()) == std::string_view::npos)
      return;
    throw Error(ErrorKind::io,
                concat(error.what(), "; a bundle is prepared in TMPDIR, so set that ",
                       "to a folder with room for one experiment's records"));
  }

  /// Notes the files that were kept back for holding a secret, so that each fails only one bundle.
  void remember_reported_secrets() const {
    for (const auto& [folder, paths] : newly_reported_) {
      try {
        store::write_bundle_sidecar(folder, {.attempts = {},
                                             .delivered_to = {},
                                             .checkpoints_left_out = {},
                                             .secrets_reported = paths});
      } catch (const Error&) {
        continue;  // The store is read-only, so the next bundle reports them again.
      }
    }
  }

  void try_to_add(const Path& folder) {
    const store::TempFolder temp(temp_.path());
    store::Experiment experiment(folder);
    std::optional<uploader::Packed> packed = uploader::pack(experiment, options_, temp);
    if (!packed) return;
    if (writer_) {
      std::ranges::move(writer_->add(packed->package), std::back_inserter(packed->problems));
    } else {
      print_listing(packed->package, packed->folder);
    }
    for (const std::string& problem : packed->problems)
      print_error(concat(store::experiment_label(experiment), ": ", problem));
    for (const auto& [path, name] : packed->secret_files) {
      print_error(concat(store::experiment_label(experiment), ": ", store::describe_kept(name)));
      if (experiment.segments().sidecar().secrets_reported.contains(path)) continue;
      newly_reported_[folder].insert(path);
      is_complete_ = false;
    }
    is_complete_ = is_complete_ && packed->problems.empty();
    ++experiments_;
    bytes_ += packed->package.bytes();
  }

  uploader::PackingOptions options_;
  store::TempFolder temp_;
  Path file_;
  std::optional<store::BundleWriter> writer_;
  std::map<Path, std::set<std::string>> newly_reported_;
  bool has_lost_experiment_ = false;
  std::uint64_t experiments_ = 0;
  std::uint64_t bytes_ = 0;
  bool is_complete_ = true;
};

}  // namespace

int bundle(const std::string& store_path, const BundleArguments& arguments) {
  if (arguments.output.empty() && !arguments.dry_run)
    throw UsageError("name the bundle with -o FILE");
  const store::Store store = existing_store(store_path);
  const std::vector<std::string> keys = select_keys(store, arguments.keys);
  if (keys.empty())
    throw Error(ErrorKind::not_found, concat("there are no experiments in ", store.root()));
  unwind_at_signals();
  Bundler bundler(arguments);
  for (const std::string& key : keys) bundler.add(store.folder_of(key));
  return bundler.finish();
}

}  // namespace waypost::cli
