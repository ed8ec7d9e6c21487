#pragma once

#include <dlfcn.h>

#include <string>

#include "base/result.h"

namespace bpfsamp {

// A library that is loaded on first use and stays loaded, so that runs without it start faster.
class SharedLibrary {
 public:
  [[nodiscard]] static Result<SharedLibrary> open(const char* soname, const std::string& package) {
    void* handle = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    if (handle == nullptr) return failure(dlerror(), "install the package " + package);
    return SharedLibrary(handle);
  }

  template <typename Function>
  [[nodiscard]] Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(handle_, name));
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}
  void* handle_;
};

}  // namespace bpfsamp

// The library's function `name`, typed by its declaration in the library's header.
#define LIBRARY_FUNCTION(library, name) (library).find<decltype(name)>(#name)
