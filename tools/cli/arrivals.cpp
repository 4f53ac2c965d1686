#include "tools/cli/arrivals.hpp"

#include "store/text.hpp"
#include "tools/cli/output.hpp"

namespace waypost::cli {

bool receive(const store::Path& file, const store::ScratchFolder& scratch,
             const std::function<void(const store::Parcel&)>& on_parcel,
             const std::function<void(const uploader::LedgerCopy&)>& on_receipt) {
  try {
    const uploader::Incoming incoming = uploader::open_incoming(file, scratch);
    for (const std::string& warning : incoming.warnings) complain(warning);
    for (const std::string& problem : incoming.problems) complain(problem);
    bool all_went_well = incoming.problems.empty();
    for (const store::Parcel& parcel : incoming.parcels) {
      try {
        on_parcel(parcel);
      } catch (const std::exception& error) {
        complain(store::concat(file, ": ", parcel.key, ": ", error.what()));
        all_went_well = false;
      }
    }
    for (const uploader::LedgerCopy& copy : incoming.receipts) on_receipt(copy);
    return all_went_well;
  } catch (const std::exception& error) {
    complain(error.what());
    return false;
  }
}

}  // namespace waypost::cli
