#include <poll.h>
#include <unistd.h>

#include <map>

#include "store/naming.hpp"
#include "store/text.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/progress_bar.hpp"
#include "tools/cli/selection.hpp"
#include "uploader/uploader.hpp"

namespace waypost::cli {
namespace {

using uploader::CheckpointChoice;
using uploader::Report;
using uploader::Uploader;

void print_report(const Report& report) {
  for (const std::string& remark : report.remarks()) complain(report.key + ": " + remark);
  print_line(report.summary());
  flush_output();
}

void say_how_to_go_on(const store::Store& store, const std::vector<std::string>& references) {
  std::string command = "waypost upload ";
  for (const std::string& reference : references) command += store::shell_word(reference) + " ";
  complain(store::concat("nothing is lost; to send the rest: ", command, store.option()));
}

/// A pipe of the run's that stayed open here would keep its reader waiting.
void close_inherited_files() {
  for (const std::string& name : store::list_folder("/proc/self/fd")) {
    const int descriptor = store::parse_number<int>(name).value_or(0);
    if (descriptor > STDERR_FILENO) close(descriptor);
  }
}

int upload_beside_run(const store::Store& store, const std::string& key) {
  close_inherited_files();
  Uploader uploader(store::Settings(), {});
  const Report report = uploader.follow(store.folder_of(key), [] {
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
    return poll(&input, 1, 0) > 0;
  });
  print_report(report);
  if (report.halt) complain(report.halt->what());
  if (!report.is_complete() && (report.halt || report.failures.empty()))
    say_how_to_go_on(store, {key});
  return report.is_complete() ? all_done : not_done;
}

int look_up_on_comet(const std::string& key) {
  store::check_key(key);
  const bool is_found = Uploader(store::Settings(), {}).look_up(key);
  print_line(is_found ? "found" : "absent");
  return is_found ? all_done : not_done;
}

}  // namespace

int upload(const std::string& store_path, const UploadArguments& arguments) {
  if ((arguments.look_up || arguments.beside_run) && arguments.keys.size() != 1) {
    throw UsageError("this needs exactly one key");
  }
  if (arguments.look_up) return look_up_on_comet(arguments.keys[0]);
  const store::Store store = existing_store(store_path);
  const std::vector<std::string> keys = select_keys(store, arguments.keys);
  if (arguments.beside_run) return upload_beside_run(store, keys[0]);

  const std::map<std::string, CheckpointChoice> choices{{"none", CheckpointChoice::none},
                                                        {"last", CheckpointChoice::last},
                                                        {"best", CheckpointChoice::best},
                                                        {"all", CheckpointChoice::all}};
  const store::Settings settings;
  for (const std::string& warning : settings.warnings()) complain(warning);
  ProgressBar bar;
  Uploader uploader(settings, {.checkpoints = choices.at(arguments.checkpoints),
                               .on_progress = std::bind_front(&ProgressBar::update, &bar)});
  if (keys.empty())
    throw Error(ErrorKind::not_found, store::concat("there are no experiments in ", store.root()));
  bool is_complete = true;
  std::string halt;
  for (const std::string& key : keys) {
    bar.begin(key.substr(0, 8));
    const Report report = uploader.upload(store.folder_of(key));
    bar.erase();
    print_report(report);
    is_complete = is_complete && report.is_complete();
    if (report.halt) halt = report.halt->what();
  }
  if (!halt.empty()) {
    complain(halt);
    say_how_to_go_on(store, arguments.keys);
  }
  return is_complete ? all_done : not_done;
}

}  // namespace waypost::cli
