// Documents: small JSON files that carry their own checksum and format version, such as
// `experiment.json` and a checkpoint's manifest. This file also has the store's one way to claim a
// name without locks, which is to rename a folder with a document onto that name.
#pragma once

#include <string>
#include <string_view>

#include "store/base/files.hpp"
#include "store/base/json.hpp"
#include "store/format/version.hpp"

namespace waypost::store {

/// Returns the bytes of a document. `body` must be an object, and gets the field `format`.
std::string encode_document(Json body, std::uint32_t version = format_version);

/// Checks a document and returns its body. Throws `damaged` or `newer_format`. `file` is used only
/// in messages.
Json decode_document(std::string_view bytes, const Path& file);
/// Reads and decodes a file. Also throws `not_found` and `io`.
Json read_document(const Path& file);

/// The outcome of `claim_folder`.
struct Claim {
  bool won = false;
  /// The document of whoever holds the name.
  Json owner;
};

/// Claims the name `folder` for a new folder that holds `body`, with a random `token` added, as the
/// file `document_name`. Of any number of processes on any number of hosts, exactly one wins. The
/// folder appears complete or not at all, also after a power cut. Every such document is of the
/// first version.
Claim claim_folder(const Path& folder, std::string_view document_name, Json body);

/// Reads the document of a claimed folder. It retries for about two seconds, because NFS may still
/// remember that the folder was absent.
Json read_owner(const Path& folder, std::string_view document_name);

}  // namespace waypost::store
