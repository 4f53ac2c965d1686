// `waypost upload`: turns the arguments into the uploader's options, runs an upload, a watch or a
// dry run, and prints the reports. It also has the two forms that an online run spawns: the
// uploader beside the run, and the look-up of a key.

#include <poll.h>
#include <unistd.h>

#include "store/base/interruption.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/read/artifacts.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/exchange/upload_selection.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/terminal/progress_bar.hpp"
#include "uploader/airgap/incoming.hpp"
#include "uploader/ledger/receipt.hpp"
#include "uploader/plan/upload_plan.hpp"
#include "uploader/uploader.hpp"

namespace waypost::cli {
namespace {

using uploader::Report;
using uploader::Uploader;

store::ServerKind server_kind(const std::string& given = {}) {
  return store::chosen_server_kind(given).value_or(store::ServerKind::comet);
}

void print_report(const Report& report, const std::string& summary) {
  for (const std::string& remark : report.remarks()) print_error(report.label + ": " + remark);
  if (report.is_left_out) return;
  print_line(summary);
  for (const std::string& finding : report.diagnostics) print_line("  " + finding);
  flush_output();
}

/// Sums up the reports of `--verify`, for its last line.
struct VerificationTotal {
  void add(const Report& report) {
    if (report.is_left_out) return;
    ++experiments;
    incomplete += static_cast<std::uint64_t>(!report.is_complete());
    counts += report.verified;
  }
  [[nodiscard]] std::string line() const {
    return concat("checked ", store::pluralize(experiments, "experiment"), ": ",
                  incomplete == 0 ? "all complete" : concat(incomplete, " incomplete"), "; ",
                  describe(counts));
  }

  std::uint64_t experiments = 0;
  std::uint64_t incomplete = 0;
  uploader::VerifiedCounts counts;
};

void say_how_to_go_on(const std::optional<store::Store>& store,
                      const std::vector<std::string>& command_line) {
  std::string command = "waypost upload";
  for (const std::string& argument : command_line) command += " " + store::shell_quote(argument);
  print_error(
      concat("nothing is lost; to send the rest: ", command, store ? " " + store->option() : ""));
}

/// A pipe of the run's that stayed open here would keep its reader waiting.
void close_inherited_files() {
  for (const std::string& name : store::list_folder("/proc/self/fd")) {
    const int descriptor = store::parse_number<int>(name).value_or(0);
    if (descriptor > STDERR_FILENO) close(descriptor);
  }
}

/// Follows a run until stdin is closed, which is how the run signals its end, even if it is killed.
int upload_beside_run(const std::string& store_path, const std::string& key) {
  close_inherited_files();
  const store::Store store = existing_store(store_path);
  Uploader uploader(store::Settings(), {}, server_kind());
  const Report report = uploader.follow(store.folder_of(store.resolve(key)), [] {
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
    return poll(&input, 1, 0) > 0;
  });
  print_report(report, report.summary());
  if (report.aborted) print_error(report.aborted->what());
  // The user will paste the command into a shell that may lack the job's variables.
  std::vector<std::string> command_line{key};
  if (server_kind() == store::ServerKind::mlflow) command_line = {key, "--to", "mlflow"};
  if (!report.is_complete() && (report.aborted || report.failures.empty()))
    say_how_to_go_on(store, command_line);
  return report.is_complete() ? exit_ok : exit_failure;
}

int look_up_on_server(const std::string& key) {
  store::check_key(key);
  const bool is_found = Uploader(store::Settings(), {}, server_kind()).has_experiment(key);
  print_line(is_found ? "found" : "absent");
  return is_found ? exit_ok : exit_failure;
}

uploader::DeliveryOptions options_of(const UploadArguments& arguments) {
  return {.checkpoints = parse_checkpoint_choice(arguments.checkpoints),
          .sends_secrets = arguments.sends_secrets,
          .thins = arguments.thin,
          .verifies = arguments.verify,
          .joins = arguments.join,
          .placement = {.workspace = arguments.workspace, .project = arguments.project},
          .moves = !arguments.keys.empty()};
}

/// Returns the arguments that make another upload choose the same.
std::vector<std::string> repeat_arguments(const UploadArguments& arguments) {
  std::vector<std::string> command_line = arguments.keys;
  for (const auto& [option, value] : {std::pair("--to", arguments.to),
                                      {"--project", arguments.project},
                                      {"--workspace", arguments.workspace},
                                      {"--receipt", arguments.receipt},
                                      {"--checkpoints", arguments.checkpoints}}) {
    if (!value.empty()) command_line.insert(command_line.end(), {option, value});
  }
  for (const auto& [flag, is_set] : {std::pair("--thin", arguments.thin),
                                     {"--verify", arguments.verify},
                                     {"--send-secrets", arguments.sends_secrets},
                                     {"--join", arguments.join}}) {
    if (is_set) command_line.emplace_back(flag);
  }
  return command_line;
}

/// A server can link a run only to an artifact that it has. So the experiments that make artifacts
/// go first, and among them those that use none.
std::array<std::vector<Path>, 3> in_order_of_lineage(const std::vector<Path>& folders) {
  const auto is_use = [](const store::ArtifactRecord& record) {
    return record.action == store::ArtifactRecord::Action::used;
  };
  std::array<std::vector<Path>, 3> waves;
  for (const Path& folder : folders) {
    std::size_t wave = 2;
    try {
      if (store::is_present(folder / store::artifacts_folder))
        wave = std::ranges::any_of(store::artifact_records(store::Experiment(folder).history()),
                                   is_use)
                   ? 1
                   : 0;
    } catch (const Error&) {
      wave = 2;  // Its upload reports the failure.
    }
    waves.at(wave).push_back(folder);
  }
  return waves;
}

void require_experiments(const UploadSelection& selection) {
  if (selection.store && selection.keys.empty()) {
    throw Error(ErrorKind::not_found,
                concat("there are no experiments in ", selection.store->root(),
                       "; for bundles and Comet's archives, name them: waypost upload FILE..."));
  }
}

/// Says how many experiments the options left out. Returns false if that was all of them.
bool tell_of_left_out(std::size_t count, const UploadSelection& selection) {
  if (count == 0) return true;
  const bool is_all = count == selection.in_store.size() + selection.from_files.size();
  print_error(concat(
      is_all ? "nothing is selected: " : "", "left out ", store::pluralize(count, "experiment"),
      " of another project or workspace",
      is_all ? "; to send one there anyway, upload it from a store by its name or key" : ""));
  return !is_all;
}

int list_what_would_leave(const std::string& store_path, const UploadArguments& arguments,
                          const store::Settings& settings) {
  const auto server =
      configured_server(server_kind(arguments.to), settings, uploader::ServerUse::planning);
  const UploadSelection selection(store_path, arguments, *server);
  require_experiments(selection);
  uploader::DeliveryOptions options = options_of(arguments);
  uploader::UploadCounts total;
  bool is_sound = selection.is_whole;
  std::size_t left_out = 0;
  for (const auto* folders : {&selection.in_store, &selection.from_files}) {
    if (folders == &selection.from_files) {
      options.packaged_files = &selection.packaged_files;
      options.moves = false;
    }
    for (const Path& folder : *folders) {
      const Report report = uploader::dry_run(folder, *server, options);
      print_report(report, concat(report.label, ": would send ", describe(report.left),
                                  report.placement.empty() ? "" : " to ", report.placement));
      left_out += static_cast<std::size_t>(report.is_left_out);
      total += report.left;
      is_sound = is_sound && report.failures.empty();
    }
  }
  is_sound = tell_of_left_out(left_out, selection) && is_sound;
  print_line(concat("in all, ", describe(total), " would go to ", server->origin));
  return is_sound ? exit_ok : exit_failure;
}

void write_receipt(const Path& file, const UploadSelection& selection, const std::string& server) {
  std::vector<uploader::Receipt> receipts;
  for (const auto* folders : {&selection.in_store, &selection.from_files}) {
    for (const Path& folder : *folders) {
      try {
        const store::Experiment experiment(folder);
        uploader::LedgerState state = uploader::Ledger(experiment, server).copy();
        state.mask_names(store::OutboundFilter(experiment));
        receipts.push_back({folder.filename(), server, std::move(state)});
      } catch (const Error&) {
        continue;  // Its upload has said what is wrong with it.
      }
    }
  }
  uploader::write_receipts(file, receipts);
  print_error(concat("wrote the receipt ", file,
                     "; run `waypost import` on it in the store that the experiments came from"));
}

/// Returns the file that `--receipt` names, or an empty path.
Path receipt_file(const UploadArguments& arguments) {
  if (arguments.receipt.empty()) return {};
  Path receipt = output_file(arguments.receipt);
  if (store::is_present(receipt) && file_size(receipt) > 0 &&
      !uploader::looks_like_receipt(receipt)) {
    throw UsageError(
        concat("--receipt would overwrite ", receipt, ", which is not a receipt; name a new file"));
  }
  return receipt;
}

int upload_selection(const std::string& store_path, const UploadArguments& arguments,
                     const store::Settings& settings) {
  const Path receipt = receipt_file(arguments);
  const store::ServerKind kind = server_kind(arguments.to);
  const UploadSelection selection(
      store_path, arguments, *configured_server(kind, settings, uploader::ServerUse::requests));
  if (arguments.watch && (!selection.from_files.empty() || !selection.store)) {
    throw UsageError("--watch follows a store; leave it out to upload files");
  }
  if (!arguments.watch) require_experiments(selection);

  ProgressBar bar;
  uploader::DeliveryOptions options = options_of(arguments);
  options.is_store_temporary = selection.is_temporary();
  if (!arguments.watch) options.on_progress = std::bind_front(&ProgressBar::update, &bar);
  options.on_notice = [&](const std::string& line) {
    bar.erase();
    print_error(line);
  };
  Uploader uploader(settings, options, kind);
  store::throw_if_interrupted();  // From here on, the uploader takes the signals.
  bool is_complete = true;
  std::size_t left_out = 0;
  std::string aborted;
  VerificationTotal verified;
  const auto on_report = [&](const Report& report) {
    bar.erase();
    print_report(report, report.summary());
    is_complete = is_complete && report.is_complete();
    left_out += static_cast<std::size_t>(report.is_left_out);
    if (report.aborted) aborted = report.aborted->what();
    verified.add(report);
  };
  if (arguments.watch) {
    const uploader::Watched watched{&*selection.store,
                                    arguments.keys.empty() ? arguments.keys : selection.keys};
    is_complete = uploader.watch(watched, on_report);
  } else {
    for (const std::vector<Path>& wave : in_order_of_lineage(selection.in_store))
      uploader.upload(wave, nullptr, on_report);
    for (const std::vector<Path>& wave : in_order_of_lineage(selection.from_files))
      uploader.upload(wave, &selection.packaged_files, on_report);
  }
  if (!tell_of_left_out(left_out, selection)) return exit_failure;
  if (arguments.verify) print_line(verified.line());
  if (!aborted.empty() && !is_complete) {
    print_error(aborted);
    say_how_to_go_on(selection.store, repeat_arguments(arguments));
  }
  // A bundle that was refused must not cost the receipt of an earlier trip.
  const bool was_refused =
      selection.in_store.empty() && selection.from_files.empty() && !selection.is_whole;
  if (!receipt.empty() && !was_refused) {
    write_receipt(receipt, selection, uploader.server().id);
  }
  return is_complete && selection.is_whole ? exit_ok : exit_failure;
}

}  // namespace

int upload(const std::string& store_path, const UploadArguments& arguments) {
  if ((arguments.look_up || arguments.beside_run) && arguments.keys.size() != 1) {
    throw UsageError("this needs exactly one key");
  }
  if (arguments.look_up) return look_up_on_server(arguments.keys[0]);
  if (arguments.beside_run) return upload_beside_run(store_path, arguments.keys[0]);
  const store::Settings settings;
  for (const std::string& warning : settings.warnings()) print_error(warning);
  if (arguments.keys.empty()) existing_store(store_path);
  return arguments.dry_run ? list_what_would_leave(store_path, arguments, settings)
                           : upload_selection(store_path, arguments, settings);
}

}  // namespace waypost::cli
