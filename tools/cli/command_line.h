#pragma once

namespace plait::cli {

/// The whole of the plait command, for the program and for the Python package. It changes the
/// process's signals and limits, and returns the exit status.
int run_command_line(int argc, char** argv);

}  // namespace plait::cli
