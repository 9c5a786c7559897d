#include <csignal>
#include <cstdio>
#include <new>

#include "tools/tensorc/commands.hpp"
#include "tools/tensorc/io.hpp"

namespace {

constexpr int failure = 1;
constexpr int bad_request = 2;

int exit_with(int status, const char* message) {
  std::fprintf(stderr, "tensorc: %s\n", message);
  return status;
}

int run_command_line(int argc, char** argv) {
  try {
    if (const auto arguments = tensorc::cli::parse_arguments({argv + 1, argv + argc}))
      tensorc::cli::execute(*arguments);
    return 0;
  } catch (const tensorc::Error& error) {
    return exit_with(error.kind() == tensorc::Error::Kind::invalid ? bad_request : failure, error.what());
  } catch (const tensorc::cli::ClosedPipe&) {
    return failure;
  } catch (const std::bad_alloc&) {
    return exit_with(failure, "out of memory. Free some, or use smaller tensors");
  } catch (const std::exception& error) {
    return exit_with(failure, error.what());
  }
}

}  // namespace

int main(int argc, char** argv) {
  // A closed pipe or a limit on file size is then a failed write, not a death.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return run_command_line(argc, argv);
}
