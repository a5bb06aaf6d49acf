// The extension module for what reads Python's objects. It holds the GIL except while kernels run.
#ifndef DECLOPS_GLUE_H
#define DECLOPS_GLUE_H

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL declops_numpy_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <Python.h>
#include <numpy/arrayobject.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "../runtime/api.h"

// `arrays` is a tuple with an ndarray for each operand, or None for an absent one.
int run_on_arrays(const Program *program, PyObject *arrays);

// The addresses that an array's elements lie between.
typedef struct {
    char *data;
    uintptr_t first, end;
} Span;

// It is empty for anything but an ndarray with elements.
Span span_of(PyObject *object);
static inline bool spans_meet(Span a, Span b) { return a.first < b.end && b.first < a.end; }

// The method table of module.c says what these do.
PyObject *array_maker(PyObject *module, PyObject *kind);
PyObject *checksum(PyObject *module, PyObject *array);
PyObject *first_change(PyObject *module, PyObject *watches);
PyObject *header_hash(PyObject *module, PyObject *array);
PyObject *near_pairs(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *describe(PyObject *module, PyObject *values);
PyObject *relabel_bfloat16(PyObject *module, PyObject *capsule);
PyObject *repeat_call(PyObject *module, PyObject *const *call, Py_ssize_t count);
PyObject *set_fast_path_cache(PyObject *module, PyObject *dict);

// Each prepares its file when the module is imported, and gives -1 on an error.
int init_results(void);
int init_fast_path(PyObject *module);

#endif
