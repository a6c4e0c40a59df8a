// ringfold._sampler: the C++ sampler, without PyTorch's headers. _sampler.pyi describes it.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "ringfold/error.hpp"
#include "ringfold/train/sampler.hpp"

namespace py = pybind11;

namespace {

using ringfold::train::Batch;
using ringfold::train::Remainder;
using ringfold::train::Sampler;
using Indices = std::vector<std::uint64_t>;

Sampler make_sampler(std::uint64_t examples, std::uint64_t batch, std::uint64_t seed, bool shuffle,
                     std::uint8_t remainder, Indices groups) {
  return Sampler(
      {examples, batch, seed, shuffle, static_cast<Remainder>(remainder), std::move(groups)});
}

std::uint64_t count_batches(Sampler& sampler, std::uint64_t epoch) {
  // Only groups make the count vary, and going to another epoch shuffles it.
  if (!sampler.options().groups.empty()) sampler.seek({.epoch = epoch});
  return sampler.batches_in_epoch();
}

py::tuple take_share(Sampler& sampler, std::uint64_t epoch, std::uint64_t number, int part,
                     int parts) {
  sampler.seek({epoch, number});
  const Batch batch = sampler.peek();
  const auto share = batch.share(part, parts);
  return py::make_tuple(Indices(share.begin(), share.end()), batch.padded, batch.dropped);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature.
void translate(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const ringfold::Error& error) {
    const bool memory = error.code() == ringfold::ErrorCode::out_of_memory;
    PyErr_SetString(memory ? PyExc_MemoryError : PyExc_ValueError, error.what());
  }
}

}  // namespace

PYBIND11_MODULE(_sampler, module) {
  py::register_local_exception_translator(translate);
  py::class_<Sampler>(module, "Order", py::module_local())
      .def(py::init(&make_sampler))
      .def("fingerprint", [](const Sampler& sampler) { return sampler.fingerprint(); })
      .def("batches", &count_batches)
      .def("share", &take_share);
}
