#include "tools/cli/exchange/incoming_files.hpp"

#include <algorithm>
#include <deque>
#include <future>
#include <thread>

#include "store/base/text.hpp"
#include "tools/cli/terminal/output.hpp"

namespace waypost::cli {
namespace {

bool dispatch(const Path& file, std::future<uploader::Incoming> pending,
              const IncomingHandler& handler) {
  try {
    const uploader::Incoming incoming = pending.get();
    for (const std::string& warning : incoming.warnings) print_error(warning);
    for (const std::string& problem : incoming.problems) print_error(problem);
    bool all_succeeded = incoming.problems.empty();
    for (const store::ExperimentPackage& package : incoming.packages) {
      try {
        handler.on_package(package, incoming.scratch);
      } catch (const std::exception& error) {
        print_error(concat(file, ": ", package.key, ": ", error.what()));
        all_succeeded = false;
      }
    }
    for (const uploader::Receipt& receipt : incoming.receipts) handler.on_receipt(receipt, file);
    return all_succeeded;
  } catch (const std::exception& error) {
    print_error(error.what());
    return false;
  }
}

}  // namespace

bool open_incoming_files(const std::vector<std::string>& names, const IncomingHandler& handler) {
  // A login node is shared, so use three threads at most.
  const std::size_t at_once = std::clamp(std::thread::hardware_concurrency(), 1U, 3U);
  const std::vector<Path> files = uploader::files_among(names);
  std::deque<std::future<uploader::Incoming>> pending_files;
  bool all_succeeded = true;
  for (std::size_t next = 0; next < files.size(); ++next) {
    while (pending_files.size() < at_once && next + pending_files.size() < files.size()) {
      pending_files.push_back(std::async(std::launch::async, uploader::open_incoming,
                                         files[next + pending_files.size()]));
    }
    all_succeeded &= dispatch(files[next], std::move(pending_files.front()), handler);
    pending_files.pop_front();
  }
  return all_succeeded;
}

}  // namespace waypost::cli
