#include "tools/cli/exchange/incoming_files.hpp"

#include <algorithm>
#include <deque>
#include <future>
#include <thread>

#include "store/base/text.hpp"
#include "tools/cli/terminal/output.hpp"

namespace waypost::cli {
namespace {

bool hand_on(const store::Path& file, std::future<uploader::Incoming> opening,
             const IncomingHandler& recipient) {
  try {
    const uploader::Incoming incoming = opening.get();
    for (const std::string& warning : incoming.warnings) print_error(warning);
    for (const std::string& problem : incoming.problems) print_error(problem);
    bool all_went_well = incoming.problems.empty();
    for (const store::ExperimentPackage& package : incoming.packages) {
      try {
        recipient.on_parcel(package, incoming.scratch);
      } catch (const std::exception& error) {
        print_error(store::concat(file, ": ", package.key, ": ", error.what()));
        all_went_well = false;
      }
    }
    for (const uploader::LedgerCopy& copy : incoming.receipts) recipient.on_receipt(copy, file);
    return all_went_well;
  } catch (const std::exception& error) {
    print_error(error.what());
    return false;
  }
}

}  // namespace

bool receive(const std::vector<std::string>& names, const IncomingHandler& recipient) {
  // Few, because a login node is shared.
  const std::size_t at_once = std::clamp(std::thread::hardware_concurrency(), 1U, 3U);
  const std::vector<store::Path> files = uploader::files_among(names);
  std::deque<std::future<uploader::Incoming>> openings;
  bool all_went_well = true;
  for (std::size_t next = 0; next < files.size(); ++next) {
    while (openings.size() < at_once && next + openings.size() < files.size()) {
      openings.push_back(
          std::async(std::launch::async, uploader::open_incoming, files[next + openings.size()]));
    }
    all_went_well &= hand_on(files[next], std::move(openings.front()), recipient);
    openings.pop_front();
  }
  return all_went_well;
}

}  // namespace waypost::cli
