// The hand-written part of the cffi module: loading libraries of kernels.
#include <dlfcn.h>

#include "api.h"

void *open_library(const char *path) { return dlopen(path, RTLD_NOW); }
const Export *find_in_library(void *library, const char *name) { return dlsym(library, name); }
const char *library_error(void) { return dlerror(); }
