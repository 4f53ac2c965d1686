#pragma once

#include <string>
#include <string_view>

#include "store/base/files.hpp"
#include "store/base/json.hpp"

// Small JSON files that carry their own checksum and format version.
namespace waypost::store {

std::string encode_document(Json body);

/// Throws `damaged` or `newer_format`. `file` is for the message.
Json decode_document(std::string_view bytes, const Path& file);
Json read_document(const Path& file);

struct Claim {
  bool won = false;
  /// The document of whoever holds the name.
  Json owner;
};

/// Claims the name `folder` for a new folder that holds `body` as the file `document_name`.
/// Of any number of processes on any number of hosts, exactly one wins.
Claim claim_folder(const Path& folder, std::string_view document_name, Json body);

/// Reads the document of a claimed folder, allowing for NFS remembering that it was not there.
Json read_owner(const Path& folder, std::string_view document_name);

}  // namespace waypost::store
