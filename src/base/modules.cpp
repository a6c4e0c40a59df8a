#include "base/modules.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "base/errors.hpp"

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
// Never destroyed, since a job may start while the process exits.
const fs::path& kOwnFolder = *new fs::path(find_own_folder());

ModulePath with_own_folder(ModulePath path) {
  if (!kOwnFolder.empty()) path.push_back(kOwnFolder);
  return path;
}

const void* symbol_in(const fs::path& file, const char* symbol) {
  void* module = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  const void* address = module != nullptr ? dlsym(module, symbol) : nullptr;
  if (address == nullptr) {
    fail(ErrorCode::unsupported, "{} cannot be loaded: {}", file.string(), dlerror());
  }
  return address;
}

}  // namespace

const void* load_module(std::string_view name, const char* symbol, const ModulePath& path) {
  const ModulePath folders = with_own_folder(path);
  const std::string file_name = fmt::format("libringfold_{}.so", name);
  for (const std::string& folder : folders) {
    const fs::path file = fs::path(folder) / file_name;
    if (std::error_code ignored; fs::exists(file, ignored)) return symbol_in(file, symbol);
  }
  fail(ErrorCode::unsupported,
       "the module {} is not in {}: build ringfold with it, or name its folder in "
       "RINGFOLD_MODULE_PATH",
       file_name, fmt::join(folders, " or "));
}

std::vector<std::string> find_modules(std::string_view prefix, const ModulePath& path) {
  const std::string start = fmt::format("libringfold_{}", prefix);
  std::set<std::string> names;
  for (const std::string& folder : with_own_folder(path)) {
    std::error_code error;
    for (fs::directory_iterator file(folder, error), end; file != end; file.increment(error)) {
      const std::string stem = file->path().stem();
      if (stem.starts_with(start) && file->path().extension() == ".so") {
        names.insert(stem.substr(start.size()));
      }
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace ringfold::detail
