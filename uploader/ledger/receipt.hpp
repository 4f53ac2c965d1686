#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"
#include "uploader/ledger/ledger_state.hpp"

// A ledger on its travels: out in a bundle, and back across the gap in a receipt.
namespace waypost::uploader {

struct LedgerCopy {
  std::string key;
  /// The server's id.
  std::string server;
  LedgerState state;
};

bool is_server_id(const std::string& text);

/// Leaves the copy in the experiment's folder, where its ledger absorbs it. Returns false if it was
/// there already.
bool leave_receipt(const store::Path& experiment, const LedgerCopy& copy);

/// One file for any number of experiments. It replaces an earlier one.
void write_receipts(const store::Path& file, const std::vector<LedgerCopy>& copies);
/// Throws `damaged` or `newer_format`.
std::vector<LedgerCopy> read_receipts(const store::Path& file);

}  // namespace waypost::uploader
