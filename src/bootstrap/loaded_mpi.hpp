// Finds and identifies the MPI that a process has loaded, through the one call whose arguments are
// alike in all MPIs. It needs only libc, since the MPI drop-in's front uses it too.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <cstdio>
#include <cstring>

namespace ringfold::detail {

inline constexpr char kOpenMpiFamily[] = "Open MPI";
inline constexpr char kMpichFamily[] = "MPICH";
inline constexpr char kMpiVersionFunction[] = "MPI_Get_library_version";

// A handle from dlopen(), or null if the process has no MPI.
inline void* find_loaded_mpi() {
  if (void* program = dlopen(nullptr, RTLD_LAZY); dlsym(program, kMpiVersionFunction) != nullptr) {
    return program;
  }
  // Python's modules load it in a local scope. Nothing may be opened during a walk, so each
  // candidate takes a walk of its own.
  struct Walk {
    int to_skip;
    char file[4096];
  };
  const auto visit = [](dl_phdr_info* object, std::size_t, void* state) {
    Walk& walk = *static_cast<Walk*>(state);
    if (std::strstr(object->dlpi_name, "/libmpi") == nullptr || walk.to_skip-- > 0) return 0;
    std::snprintf(walk.file, sizeof walk.file, "%s", object->dlpi_name);
    return 1;
  };
  for (int tried = 0;; ++tried) {
    Walk walk{.to_skip = tried};
    if (dl_iterate_phdr(visit, &walk) == 0) return nullptr;
    void* library = dlopen(walk.file, RTLD_LAZY | RTLD_NOLOAD);
    if (library != nullptr && dlsym(library, kMpiVersionFunction) != nullptr) return library;
  }
}

// The program comes first: it may hold its own copy of an object, or wrap a function.
inline void* find_mpi_symbol(void* library, const char* name) {
  void* address = dlsym(RTLD_DEFAULT, name);
  return address != nullptr ? address : dlsym(library, name);
}

class MpiIdentity {
 public:
  explicit MpiIdentity(void* library) {
    void* const function = dlsym(library, kMpiVersionFunction);
    int length = 0;
    reinterpret_cast<int (*)(char*, int*)>(function)(version_, &length);
    if (Dl_info origin{}; dladdr(function, &origin) != 0) file_ = origin.dli_fname;
    // The standard ABI is neither family's, whoever implements it.
    if (std::strstr(file_, "libmpi_abi") == nullptr) {
      if (says("MPICH") || says("MVAPICH") || says("Intel(R) MPI")) family_ = kMpichFamily;
      if (says("Open MPI") || says("Spectrum MPI")) family_ = kOpenMpiFamily;
    }
    version_[std::strcspn(version_, ",\n")] = '\0';
  }

  bool is_of(const char* family) const { return std::strcmp(family, family_) == 0; }
  const char* version() const { return version_; }
  const char* file() const { return file_; }

 private:
  bool says(const char* name) const { return std::strstr(version_, name) != nullptr; }

  // More than any MPI's MPI_MAX_LIBRARY_VERSION_STRING.
  char version_[16 << 10] = "";
  const char* file_ = "";
  const char* family_ = "";
};

}  // namespace ringfold::detail
