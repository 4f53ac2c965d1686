#include "store/format/creation_record.hpp"

#include "store/base/text.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"

namespace waypost::store {

Json to_json(const CreationRecord& creation) {
  return {{"created", creation.created_ms},
          {"mode", name_of(creation.mode)},
          {"creator", parse_stored_json(encode_start(creation.creator))},
          {"creator_rank", creation.creator_rank}};
}

CreationRecord creation_record_from_json(const Json& json) {
  return {.token = json.at("token"),
          .created_ms = json.at("created"),
          .mode = parse_mode(json.at("mode").get<std::string>()),
          .creator = decode_start(json.at("creator")),
          .creator_rank = json.at("creator_rank")};
}

void write_creation_record(const Path& folder, const CreationRecord& creation) {
  Json body = to_json(creation);
  body["token"] = creation.token;
  write_synced(folder / experiment_document,
               encode_document(std::move(body), first_format_version));
}

}  // namespace waypost::store
