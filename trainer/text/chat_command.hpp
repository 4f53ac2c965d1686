// Makes the command line of the Python that applies chat templates, which is `waypost._chat`.
// `waypost prepare` becomes that program, and `generate` asks it for a prompt's tokens.
#pragma once

#include <string>
#include <vector>

#include "agent/os/python_command.hpp"

namespace waypost::trainer {

inline std::vector<std::string> chat_command(const std::vector<std::string>& arguments) {
  return agent::python_command("_chat", arguments);
}

inline constexpr const char* no_python_cure =
    "chat templates need Python 3.10 or later with Transformers, so put it on PATH as python3, or "
    "name it in WAYPOST_PYTHON";

}  // namespace waypost::trainer
