#include "store/format/attempt.hpp"

namespace waypost::store {

std::string encode_start(const AttemptStart& start) {
  return dump({{"launch", start.launch},
               {"launch_identity", start.launch_identity},
               {"after", start.after},
               {"fork", start.logs_for_parent},
               {"wrapper", start.wrapper},
               {"is_wrapper", start.is_wrapper},
               {"project", start.project},
               {"workspace", start.workspace},
               {"host", start.host},
               {"process", to_json(start.process)},
               {"slurm_job", start.slurm_job},
               {"slurm_restart", start.slurm_restart},
               {"source", start.source}});
}

AttemptStart decode_start(const Json& json) {
  return {.launch = json.at("launch"),
          .launch_identity = json.at("launch_identity"),
          .after = json.at("after"),
          .logs_for_parent = json.at("fork"),
          .wrapper = json.value("wrapper", ""),
          .is_wrapper = json.value("is_wrapper", false),
          .project = json.at("project"),
          .workspace = json.at("workspace"),
          .host = json.at("host"),
          .process = process_from_json(json.at("process")),
          .slurm_job = json.at("slurm_job"),
          .slurm_restart = json.at("slurm_restart"),
          .source = json.at("source")};
}

}  // namespace waypost::store
