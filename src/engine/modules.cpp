#include "engine/modules.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <vector>

#include "base/errors.hpp"
#include "engine/settings.hpp"

namespace ringfold::detail {
namespace {

namespace fs = std::filesystem;

fs::path find_own_folder() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&find_own_folder), &library) == 0) return {};
  std::error_code ignored;
  return fs::weakly_canonical(library.dli_fname, ignored).parent_path() / "ringfold";
}

// Found at load time: the library's path may be relative, and the program may change folder.
const fs::path kOwnFolder = find_own_folder();

const void* symbol_in(const fs::path& file, const char* symbol) {
  void* module = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  const void* address = module != nullptr ? dlsym(module, symbol) : nullptr;
  if (address == nullptr) {
    fail(ErrorCode::unsupported, "{} cannot be loaded: {}", file.string(), dlerror());
  }
  return address;
}

}  // namespace

const void* load_module(std::string_view name, const char* symbol, const Settings& settings) {
  std::vector<std::string_view> folders(settings.module_path.begin(), settings.module_path.end());
  if (!kOwnFolder.empty()) folders.emplace_back(kOwnFolder.native());
  const std::string file_name = fmt::format("libringfold_{}.so", name);
  for (const std::string_view folder : folders) {
    const fs::path file = fs::path(folder) / file_name;
    if (std::error_code ignored; fs::exists(file, ignored)) return symbol_in(file, symbol);
  }
  fail(ErrorCode::unsupported,
       "the {} module, {}, is not in {}: build ringfold with it, or name its folder in "
       "RINGFOLD_MODULE_PATH",
       name, file_name, list_of(folders));
}

}  // namespace ringfold::detail
