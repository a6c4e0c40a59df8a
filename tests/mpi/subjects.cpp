// Takes the place of the conformance suite's own list.
#include "bootstrap/mpi.hpp"
#include "tests/mpi/stage.hpp"
#include "tests/transports/harness.hpp"

namespace ringfold::test {

std::vector<Subject> subjects() {
  return {{"mpi", [](const transport::Setup& setup) {
             const detail::JoinOptions options{
                 .timeout = kPatience, .interface_name = "lo", .module_path = {MPI_MODULE_FOLDER}};
             return detail::join_by_mpi(handle_of_running_ranks(), options)->make_transport(setup);
           }}};
}

}  // namespace ringfold::test
