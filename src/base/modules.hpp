// Parts that need a library which a machine may lack are loaded on demand, and never unloaded. A
// module is sought in the folders of `path`, and then in ringfold/ beside the library.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ringfold::detail {

using ModulePath = std::vector<std::string>;

// The address of `symbol` in libringfold_<name>.so. Throws `unsupported`, saying why.
const void* load_module(std::string_view name, const char* symbol, const ModulePath& path);

// The rest of the name of each module whose name starts with `prefix`, sorted. It loads none.
std::vector<std::string> find_modules(std::string_view prefix, const ModulePath& path);

}  // namespace ringfold::detail
