// Parts that need a library which a machine may lack are loaded on demand, and never unloaded.
#pragma once

#include <string_view>

namespace ringfold::detail {

struct Settings;

// The address of `symbol` in libringfold_<name>.so, which is sought in the folders of
// RINGFOLD_MODULE_PATH and then in ringfold/ beside the library. Throws `unsupported`, saying why.
const void* load_module(std::string_view name, const char* symbol, const Settings& settings);

}  // namespace ringfold::detail
