// The module that is shipped, with NVIDIA's own runtime.
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"

namespace ringfold::test {
namespace {

TEST_CASE("the module loads, and keeps its runtime to itself") {
  void* module = dlopen(RINGFOLD_CUDA_MODULE, RTLD_NOW | RTLD_LOCAL);
  REQUIRE(module != nullptr);
  CHECK(dlsym(module, "ringfold_device_module") != nullptr);
  CHECK(dlsym(module, "cudaMalloc") == nullptr);
}

TEST_CASE("with no driver, preparing a device is a named error and host calls go on") {
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) {
    WARN("SKIPPED: this machine has a CUDA driver");
    return;
  }
  unsetenv("RINGFOLD_MODULE_PATH");
  const std::string failures = run_job(2, {}, [](Communicator& world) {
    expect_error(ErrorCode::unsupported, "no CUDA driver", [&] { world.prepare_device(); });
    std::vector<int> data = {world.rank() + 1};
    world.all_reduce(data);
    EXPECT(data[0] == 3);
  });
  INFO(failures);
  CHECK(failures.empty());
  const std::vector<FeatureInfo> modules = module_info();
  const auto cuda = std::ranges::find(modules, "cuda_ipc", &FeatureInfo::name);
  REQUIRE(cuda != modules.end());
  CHECK_THAT(cuda->detail, mentions("no CUDA driver"));
}

}  // namespace
}  // namespace ringfold::test
