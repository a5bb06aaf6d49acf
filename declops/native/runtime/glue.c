// The hand-written part of the cffi module: loading kernels, and finding arrays' addresses.
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <dlfcn.h>
#include <numpy/ndarraytypes.h>
#include <stdbool.h>

#include "api.h"

// cffi would release the GIL around every function below and in shortcuts.c. They use Python's
// objects, so they keep it and may raise. `run_on_arrays` releases it for as long as kernels run.
#undef Py_BEGIN_ALLOW_THREADS
#undef Py_END_ALLOW_THREADS
#define Py_BEGIN_ALLOW_THREADS {
#define Py_END_ALLOW_THREADS } if (PyErr_Occurred()) return NULL;

void *open_library(const char *path) { return dlopen(path, RTLD_NOW); }
const Export *find_in_library(void *library, const char *name) { return dlsym(library, name); }
const char *library_error(void) { return dlerror(); }

// Reading the array object takes a few nanoseconds and works for any strides. The buffer protocol
// takes 200 and does not.
uintptr_t address_of_array(uintptr_t array) {
    return (uintptr_t)PyArray_DATA((PyArrayObject *)array);
}

int run_on_arrays(intptr_t address, intptr_t arrays) {
    const Program *program = (const Program *)address;
    char *few[32];
    int64_t count = program->operand_count;
    char **operands = count <= 32 ? few : malloc(count * sizeof *operands);
    if (!operands) return RUN_NO_MEMORY;
    int outcome = RUN_OK;
    for (int64_t k = 0; k < count; k++) {
        PyArrayObject *array = (PyArrayObject *)PyTuple_GetItem((PyObject *)arrays, k);
        bool absent = (PyObject *)array == Py_None;
        operands[k] = absent ? NULL : PyArray_DATA(array);
        if (!absent && !PyArray_ISALIGNED(array)) outcome = RUN_UNALIGNED;
    }
    PyThreadState *thread = PyEval_SaveThread();
    if (outcome == RUN_OK) outcome = declops_run(program, operands);
    PyEval_RestoreThread(thread);
    if (operands != few) free(operands);
    return outcome;
}
