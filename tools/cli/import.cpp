#include "store/merging.hpp"
#include "store/settings.hpp"
#include "store/text.hpp"
#include "tools/cli/arrivals.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/parcel_listing.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/signals.hpp"

namespace waypost::cli {
namespace {

using store::concat;
using store::count_of;

void import_parcel(const store::Parcel& parcel, const store::Store& store) {
  store.create();
  const store::Merged merged = store::merge_parcel(parcel, store.root(), store::Bulk::copied);
  if (merged.records + merged.files == 0) {
    print_line(parcel.key + ": the store has all of it already");
    return;
  }
  print_line(concat(parcel.key, merged.is_new ? ": new, with " : ": added ",
                    count_of(merged.records, "record"),
                    merged.files == 0 ? "" : " and " + count_of(merged.files, "file")));
}

void list_parcel(const store::Parcel& parcel) {
  const store::ScratchFolder scratch;
  store::merge_parcel(parcel, scratch.path(), store::Bulk::left_behind);
  print_listing(parcel, scratch.path() / parcel.key);
}

void import_receipt(const uploader::LedgerCopy& copy, const store::Store& store, bool is_dry_run) {
  if (!is_dry_run) store.require();
  if (is_dry_run) {
    print_line(copy.key + ": a receipt");
  } else if (store.has(copy.key)) {
    uploader::leave_receipt(store.folder_of(copy.key), copy);
    print_line(copy.key + ": noted what Comet has acknowledged");
  } else {
    complain(concat(copy.key, ": not in ", store.root(), ", so its receipt is passed over"));
  }
}

}  // namespace

int import_files(const std::string& store_path, const ImportArguments& arguments) {
  const store::Store store(store_path, store::Settings());
  if (store::is_present(store.root())) existing_store(store_path);
  unwind_at_signals();
  const Recipient recipient{[&](const store::Parcel& parcel, const auto& /*scratch*/) {
                              arguments.dry_run ? list_parcel(parcel)
                                                : import_parcel(parcel, store);
                            },
                            [&](const uploader::LedgerCopy& copy, const store::Path& /*file*/) {
                              import_receipt(copy, store, arguments.dry_run);
                            }};
  return receive(arguments.files, recipient) ? all_done : not_done;
}

}  // namespace waypost::cli
