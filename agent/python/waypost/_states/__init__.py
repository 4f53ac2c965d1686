"""Decides how and when each run ends.

`watch` holds what is known about one open run, and `ending` ends runs when the program asks or
exits. The evidence comes from `scope`, which follows exceptions through the call stack, from
`call_sites`, which finds the training loop, and from `signals`. `verdicts` judges an exception that
is caught, and `setbacks` whether the training then goes on. `lost_training` does both for training
code that does not log, and `feeders` notices when the source of the data crashes. `child_tasks`
records what a child process does for its parent's run, and `child_ends` what the parent does to its
children. The other modules serve those."""
