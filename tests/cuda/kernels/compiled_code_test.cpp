// The shipped kernels keep the rules of compiled_code.hpp, and planted ones are caught.

#include "tests/cuda/kernels/compiled_code.hpp"

#include <algorithm>
#include <sstream>

#include "cuda/kernels/type_classes.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

const Offences kNone;

std::vector<std::string> split(const std::string& list) {
  std::vector<std::string> items;
  std::istringstream text(list);
  for (std::string item; std::getline(text, item, ',');) items.push_back(item);
  return items;
}

bool contains(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

// Those that run collectives and batches, rather than prepare for them.
bool moves_data(const CompiledFunction& function) { return contains(function.name, "run_"); }

template <typename Check>
void for_each_shipped(const Check& check) {
  std::size_t movers = 0;
  for (const std::string& object : split(RINGFOLD_SHIPPED_OBJECTS)) {
    for (const CompiledFunction& function : read_compiled(object)) {
      INFO(function.name);
      check(function);
      movers += moves_data(function);
    }
  }
  CHECK(movers == detail::device::kTypeClassCount + 1);
}

CompiledFunction planted(const std::string& name) {
  const auto functions = read_compiled(RINGFOLD_PLANTED_OBJECT);
  const auto found = std::ranges::find(functions, name, &CompiledFunction::name);
  REQUIRE(found != functions.end());
  return *found;
}

TEST_CASE("flags have system scope") {
  for_each_shipped([](const CompiledFunction& function) {
    CHECK(narrow_scopes(function) == kNone);
    if (moves_data(function)) CHECK(missing_flag_accesses(function) == kNone);
  });

  for (const char* name : {"device_scope_load", "block_scope_store", "block_scope_counter",
                           "device_scope_fence", "volatile_flag"}) {
    INFO(name);
    CHECK(narrow_scopes(planted(name)).size() == 1);
  }
  CHECK(missing_flag_accesses(planted("relaxed_flags")) ==
        Offences{"ld.acquire.sys", "st.release.sys"});
}

TEST_CASE("hot loops issue their 16-byte loads and stores together") {
  for_each_shipped([](const CompiledFunction& function) {
    if (!moves_data(function)) return;
    // The aligned copy loads 8 packs, and it and the other copy store 8. Each reduction of two
    // sources loads 8 and stores 4, and a sum has two more loops that load 8.
    const int reductions = contains(function.name, "Integer")   ? 4
                           : contains(function.name, "Float")   ? 3
                           : contains(function.name, "Boolean") ? 1
                                                                : 0;
    CHECK(wide_bursts(function, "ld", 8) >= 1 + reductions + (reductions > 1 ? 2 : 0));
    CHECK(wide_bursts(function, "st", 4) >= 4 + reductions);
  });

  CHECK(wide_bursts(planted("serial_copy"), "ld", 1) == 8);
  CHECK(wide_bursts(planted("serial_copy"), "ld", 8) == 0);
  CHECK(wide_bursts(planted("serial_copy"), "st", 4) == 0);
  // Its 80 loads and stores come together, but are narrow.
  CHECK(wide_bursts(planted("spilling"), "ld", 8) == 0);
  CHECK(wide_bursts(planted("spilling"), "st", 4) == 0);
}

TEST_CASE("nothing is loaded through the read-only cache") {
  for_each_shipped([](const auto& function) { CHECK(noncoherent_loads(function) == kNone); });
  CHECK(noncoherent_loads(planted("restricted_source")).size() == 1);
}

TEST_CASE("arithmetic rounds as the CPU's does") {
  for_each_shipped([](const auto& function) { CHECK(inexact_arithmetic(function) == kNone); });
  CHECK(inexact_arithmetic(planted("fused_sum")) == Offences{"fma.rn.f32"});
  // What --fmad=true, --ftz=true and --prec-div=false make.
  const Offences careless = {"add.f32", "add.rn.ftz.f32", "div.full.f32"};
  CHECK(inexact_arithmetic({.opcodes = careless}) == careless);
}

TEST_CASE("no kernel has a stack frame or spills") {
  for_each_shipped([](const auto& function) { CHECK(local_memory(function) == kNone); });
  const std::size_t architectures = split(RINGFOLD_ARCHITECTURES).size();
  CHECK(local_memory(planted("indexed_array")).size() == architectures);
  CHECK(local_memory(planted("spilling")).size() == 2 * architectures);
}

TEST_CASE("every kernel comes for each architecture, and as PTX") {
  const auto wanted = split(RINGFOLD_ARCHITECTURES);
  for_each_shipped(
      [&](const auto& function) { CHECK(missing_architectures(function, wanted) == kNone); });
  CHECK(missing_architectures(planted("fused_sum"), {wanted[0], "sm_70"}) == Offences{"sm_70"});
  CHECK_THROWS_WITH(read_compiled(RINGFOLD_PLANTED_OBJECT ".log"), mentions("holds no PTX"));
}

}  // namespace
}  // namespace ringfold::test
