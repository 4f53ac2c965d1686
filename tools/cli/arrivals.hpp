#pragma once

#include <functional>

#include "uploader/incoming.hpp"

namespace waypost::cli {

/// Opens a bundle, an archive or a receipt, and hands on what it holds. A failure is named, and
/// holds up nothing else. Returns whether there was none.
bool receive(const store::Path& file, const store::ScratchFolder& scratch,
             const std::function<void(const store::Parcel&)>& on_parcel,
             const std::function<void(const uploader::LedgerCopy&)>& on_receipt);

}  // namespace waypost::cli
