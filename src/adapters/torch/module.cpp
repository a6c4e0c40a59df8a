// ringfold._C. _C.pyi describes it, and only the package uses it.

#include <pybind11/chrono.h>
#include <torch/csrc/utils/pybind.h>

#include "adapters/torch/backend.hpp"
#include "adapters/torch/errors.hpp"
#include "adapters/torch/process.hpp"

namespace py = pybind11;

PYBIND11_MODULE(_C, module) {
  using namespace ringfold::pytorch;
  const py::call_guard<py::gil_scoped_release> without_gil;

  py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
      .def("subgroup", &Backend::subgroup, without_gil)
      .def("stand_in_for_nccl", &Backend::stand_in_for_nccl)
      .def("recent_calls", &Backend::recent_calls, without_gil)
      .def("agree_on_lost_ranks", &Backend::agree_on_lost_ranks, without_gil)
      .def("abort_because", &Backend::abort_because, without_gil)
      .def("statistics",
           [](const Backend& backend) {
             const ringfold::Statistics totals = backend.statistics();
             return std::tuple(totals.calls, totals.sent_bytes, totals.bound_bytes);
           })
      // PyTorch asks this of ranks that stay out of a new group, which have nothing to do here.
      .def("perform_nocolor_split", [](const Backend&, const py::object&) {});

  module.def(
      "join_through_store",
      [](const c10::intrusive_ptr<c10d::Store>& store, int rank, int size, Timeout timeout) {
        return c10::make_intrusive<Backend>(join_through_store(*store, rank, size, timeout),
                                            timeout);
      },
      without_gil);
  module.def(
      "join_through_launcher",
      [](Timeout timeout) {
        return c10::make_intrusive<Backend>(join_through_launcher(timeout), timeout);
      },
      without_gil);
  module.def(
      "end_threads",
      [](bool crashed) {
        end_errands(crashed ? std::chrono::seconds(0) : kGrace);
        throw_if_interrupted();
      },
      without_gil);
}
