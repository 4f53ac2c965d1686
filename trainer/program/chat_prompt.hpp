// Turns the prompt of `waypost generate` into a user's turn of a chat. A chat template is Jinja, so
// the Python of trainer/text/chat_command.hpp applies it, just as it does for `waypost prepare`.
#pragma once

#include <string>

#include "store/base/files.hpp"
#include "trainer/text/tokens.hpp"

namespace waypost::trainer {

struct ChatPrompt {
  /// The conversation, up to where the assistant's reply begins.
  Tokens tokens;
  /// The token that ends a reply, if the template has one.
  Tokens end_tokens;
};

/// Whether the folder of a model or an adapter has a chat template.
bool has_chat_template(const Path& folder);

/// `system` may be empty. Throws `invalid` if Python or the template fails.
ChatPrompt chat_prompt(const Path& folder, const std::string& system, const std::string& prompt);

}  // namespace waypost::trainer
