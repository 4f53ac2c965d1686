"""Applies a model's chat template, for `waypost prepare` and `waypost generate`.

`records` reads the user's files, `conversations` makes chat messages of each record, `template`
turns those into tokens with a loss mask, and `commands` joins the three. The `waypost` command runs
this folder as a program (trainer/text/chat_command.hpp). It uses nothing else of the package.
"""
