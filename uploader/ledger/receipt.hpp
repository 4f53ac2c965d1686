// A receipt is a ledger's state as a file that can be carried: out of a store inside a bundle, and
// back across an air gap after an upload. A ledger merges the receipts that lie in its folder when
// it is read, so taking one in twice does no harm.
#pragma once

#include <string>
#include <vector>

#include "store/read/experiment.hpp"
#include "uploader/ledger/ledger_state.hpp"

namespace waypost::uploader {

struct Receipt {
  std::string key;
  /// The server's id.
  std::string server;
  LedgerState state;
};

/// Whether `text` has the form of `ServerTraits::id`, and so is safe as a folder's name.
bool is_server_id(const std::string& text);

/// Writes the receipt into the experiment's folder, atomically. Returns false if it was there
/// already.
bool leave_receipt(const Path& experiment, const Receipt& receipt);

/// Writes the receipts of any number of experiments as one file, which it replaces atomically.
void write_receipts(const Path& file, const std::vector<Receipt>& receipts);
/// Reads such a file, which is not trusted. Throws `damaged` or `newer_format`.
std::vector<Receipt> read_receipts(const Path& file);

}  // namespace waypost::uploader
