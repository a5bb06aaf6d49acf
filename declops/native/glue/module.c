// The module, and running a program on arrays.
#define IMPORTS_NUMPY
#include "glue.h"

// Reading the array object takes a few nanoseconds and works for any strides. The buffer protocol
// takes 200 and does not.
int run_on_arrays(const Program *program, PyObject *arrays) {
    char *few[32];
    int64_t count = program->operand_count;
    char **operands = count <= 32 ? few : malloc(count * sizeof *operands);
    if (!operands) return RUN_NO_MEMORY;
    int outcome = RUN_OK;
    for (int64_t k = 0; k < count; k++) {
        PyArrayObject *array = (PyArrayObject *)PyTuple_GetItem(arrays, k);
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

static PyObject *run(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    if (count != 2) return PyErr_Format(PyExc_TypeError, "run takes a program and its arrays");
    int outcome = run_on_arrays(PyLong_AsVoidPtr(arguments[0]), arguments[1]);
    return outcome == RUN_INTERRUPTED ? NULL : PyLong_FromLong(outcome);
}

// Runs the handlers of signals. What one of them raises is left for `run` to pass on.
static int is_interrupted(void) {
    PyGILState_STATE state = PyGILState_Ensure();
    int status = PyErr_CheckSignals();
    PyGILState_Release(state);
    return status;
}

static PyObject *address_of(PyObject *module, PyObject *array) {
    return PyLong_FromVoidPtr(PyArray_DATA((PyArrayObject *)array));
}

#define FASTCALL(function) (PyCFunction)(void (*)(void))function, METH_FASTCALL

static PyMethodDef methods[] = {
    {"address_of", address_of, METH_O, "The address of an array's first element."},
    {"array_maker", array_maker, METH_O,
     "A function that makes dense arrays, from their dtype and the bytes of a Layout."},
    {"checksum", checksum, METH_O, "A hash of an array's type, layout and contents."},
    {"describe", describe, METH_O,
     "The types, layouts and flags of a tuple's items, as bytes; or None if they are too many."},
    {"first_change", first_change, METH_O,
     "The place of the first in a tuple of Watches that no longer holds, or None."},
    {"header_hash", header_hash, METH_O, "A hash of an array's type, layout and flags."},
    {"near_pairs", FASTCALL(near_pairs),
     "The places of the pairs in a list of arrays whose spans of memory meet."},
    {"relabel_bfloat16", relabel_bfloat16, METH_O,
     "Whether a DLPack capsule held bfloat16, which it now says is uint16."},
    {"repeat_call", FASTCALL(repeat_call),
     "For an op and the fields of a RawCall: the results; the key, if it has no entry; or None."},
    {"run", FASTCALL(run), "Run the program at an address on a tuple of arrays; gives an Outcome."},
    {"set_fast_path_cache", set_fast_path_cache, METH_O, "Look calls up in this dict."},
    {NULL},
};

PyMODINIT_FUNC PyInit__glue(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_glue", .m_size = -1,
                                     .m_methods = methods};
    if (PyArray_ImportNumPyAPI() || init_results()) return NULL;
    declops_poll_with(is_interrupted);
    PyObject *module = PyModule_Create(&definition);
    if (module && init_fast_path(module)) Py_CLEAR(module);
    return module;
}
