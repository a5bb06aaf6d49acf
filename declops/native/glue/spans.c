// Which arrays may share memory.
#include "glue.h"

Span span_of(PyObject *object) {
    if (!PyArray_CheckExact(object)) return (Span){0};
    PyArrayObject *array = (PyArrayObject *)object;
    Span span = {PyArray_DATA(array), (uintptr_t)PyArray_DATA(array), 0};
    span.end = span.first + PyArray_ITEMSIZE(array);
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        if (PyArray_DIM(array, axis) == 0) return (Span){0};
        uintptr_t reach = (uintptr_t)PyArray_STRIDE(array, axis) * (PyArray_DIM(array, axis) - 1);
        *(PyArray_STRIDE(array, axis) < 0 ? &span.first : &span.end) += reach;
    }
    return span;
}

// The arguments are a list of arrays and `leading`. Only pairs that include one of the first
// `leading` arrays are listed.
PyObject *near_pairs(PyObject *module, PyObject *const *arguments, Py_ssize_t unused) {
    Py_ssize_t count = PyList_Size(arguments[0]), leading = PyLong_AsSsize_t(arguments[1]);
    Span *spans = PyMem_Malloc(count * sizeof *spans);
    PyObject *pairs = spans ? PyList_New(0) : PyErr_NoMemory();
    for (Py_ssize_t k = 0; pairs && k < count; k++) {
        spans[k] = span_of(PyList_GetItem(arguments[0], k));
        for (Py_ssize_t other = 0; pairs && other < k && other < leading; other++) {
            if (!spans_meet(spans[k], spans[other])) continue;
            PyObject *pair = Py_BuildValue("nn", other, k);
            if (!pair || PyList_Append(pairs, pair)) Py_CLEAR(pairs);
            Py_XDECREF(pair);
        }
    }
    PyMem_Free(spans);
    return pairs;
}
