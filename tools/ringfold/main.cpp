#include <chrono>
#include <thread>

#include "command.hpp"
#include "failure.hpp"
#include "job.hpp"

int main(int argc, char** argv) {
  using namespace ringfold::cli;
  try {
    const Command commands[] = {run_command(),  bench_command(), verify_command(), plan_command(),
                                info_command(), train_command(), check_command(),  scale_command()};
    return dispatch(commands, {argv + 1, argv + argc});
  } catch (const std::exception& error) {
    const int status = exit_status(error);
    // Under a launcher every rank makes the same mistake. The others hold back, so that rank 0
    // reports it and the launcher ends them before they repeat it.
    if (status == kExitUsage && !is_first_rank())
      std::this_thread::sleep_for(std::chrono::seconds(1));
    complain(error.what());
    return status;
  }
}
