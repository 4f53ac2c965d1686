#pragma once

namespace waypost::agent {

/// From now on, what goes through `std::cout`, `std::cerr` and `std::clog` also goes to the runs
/// that capture output. Taking over the descriptors would catch `printf` too, but a crash's last
/// words would then die in a pipe: that is for `waypost run`, which outlives the crash.
void copy_standard_streams();

}  // namespace waypost::agent
