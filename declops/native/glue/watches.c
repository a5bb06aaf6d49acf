// Checking, at each call of a compiled function, that what it read when it was traced is unchanged.
#include "glue.h"

// The fields and the kinds of a `Watch` in graph/state/watches.py.
enum { KIND, OWNER, KEY, EXPECTED };
enum { ITEM, NO_ITEM, ATTRIBUTE, CONTENTS, HEADER, CHECKSUM, CALL };

#define LANES 4

// The two halves of a 128-bit product, so that each bit of either factor reaches the whole result.
// The factors are added in, or one that happened to be 0 would hide the other.
static uint64_t mix(uint64_t state, uint64_t first, uint64_t second) {
    uint64_t a = first ^ 0x9E3779B97F4A7C15, b = second ^ state ^ 0xD6E8FEB86659FD93;
    unsigned __int128 product = (unsigned __int128)a * b;
    return ((uint64_t)product ^ (uint64_t)(product >> 64)) + a + b;
}

static uint64_t hash_bytes(uint64_t state, const char *bytes, npy_intp count) {
    uint64_t lanes[LANES] = {0}, words[2 * LANES];
    bool is_long = count >= (npy_intp)sizeof words;
    for (; count >= (npy_intp)sizeof words; count -= sizeof words, bytes += sizeof words) {
        memcpy(words, bytes, sizeof words);
        for (int k = 0; k < LANES; k++) lanes[k] = mix(lanes[k], words[2 * k], words[2 * k + 1]);
    }
    for (int k = 0; is_long && k < LANES; k++) state = mix(state, lanes[k], 0);
    for (; count > 0; count -= 16, bytes += 16) {
        uint64_t pair[2] = {0};
        memcpy(pair, bytes, count < 16 ? count : 16);
        state = mix(state, pair[0], pair[1]);
    }
    return state;
}

// Of the elements at `data` whose indices differ only from `axis` on.
static uint64_t hash_elements(uint64_t state, PyArrayObject *array, const char *data, int axis) {
    npy_intp size = PyArray_ITEMSIZE(array);
    if (axis == PyArray_NDIM(array)) return hash_bytes(state, data, size);
    npy_intp stride = PyArray_STRIDE(array, axis), length = PyArray_DIM(array, axis);
    if (axis == PyArray_NDIM(array) - 1 && stride == size)
        return hash_bytes(state, data, length * size);
    for (npy_intp k = 0; k < length && (stride || k == 0); k++)
        state = hash_elements(state, array, data + k * stride, axis + 1);
    return state;
}

static uint64_t hash_header(PyArrayObject *array) {
    uint64_t state = mix(PyArray_TYPE(array), PyArray_DESCR(array)->byteorder,
                         PyArray_ISWRITEABLE(array));
    for (int axis = 0; axis < PyArray_NDIM(array); axis++)
        state = mix(state, PyArray_DIM(array, axis), PyArray_STRIDE(array, axis));
    return state;
}

static uint64_t hash_array(PyArrayObject *array) {
    uint64_t state = hash_header(array);
    if (!PyArray_ISONESEGMENT(array)) return hash_elements(state, array, PyArray_DATA(array), 0);
    return hash_bytes(state, PyArray_DATA(array), PyArray_NBYTES(array));
}

PyObject *header_hash(PyObject *module, PyObject *array) {
    return PyLong_FromUnsignedLongLong(hash_header((PyArrayObject *)array));
}

PyObject *checksum(PyObject *module, PyObject *array) {
    return PyLong_FromUnsignedLongLong(hash_array((PyArrayObject *)array));
}

// One object, or two numbers or strings that nothing but `is` can tell apart.
static bool is_same(PyObject *found, PyObject *expected) {
    if (found == expected) return true;
    if (!found || Py_TYPE(found) != Py_TYPE(expected)) return false;
    if (PyFloat_CheckExact(found)) {
        double values[] = {PyFloat_AsDouble(found), PyFloat_AsDouble(expected)};
        return !memcmp(values, values + 1, sizeof *values);
    }
    bool is_plain = PyLong_CheckExact(found) || PyUnicode_CheckExact(found);
    return is_plain && PyObject_RichCompareBool(found, expected, Py_EQ) == 1;
}

// `expected` is a tuple: the items of a list or a tuple, or each key and value of a dict.
static bool has_contents(PyObject *owner, PyObject *expected) {
    Py_ssize_t count = PyTuple_Size(expected), k = 0;
    if (PyDict_Check(owner)) {
        if (2 * PyDict_Size(owner) != count) return false;
        PyObject *key, *value;
        for (Py_ssize_t position = 0; PyDict_Next(owner, &position, &key, &value); k += 2)
            if (!is_same(key, PyTuple_GetItem(expected, k)) ||
                !is_same(value, PyTuple_GetItem(expected, k + 1)))
                return false;
        return true;
    }
    PyObject *(*item)(PyObject *, Py_ssize_t) =
        PyList_Check(owner) ? PyList_GetItem : PyTuple_GetItem;
    if (Py_SIZE(owner) != count) return false;
    while (k < count && is_same(item(owner, k), PyTuple_GetItem(expected, k))) k++;
    return k == count;
}

static bool holds(PyObject *watch) {
    PyObject *owner = PyTuple_GetItem(watch, OWNER), *key = PyTuple_GetItem(watch, KEY);
    PyObject *expected = PyTuple_GetItem(watch, EXPECTED), *found;
    long kind = PyLong_AsLong(PyTuple_GetItem(watch, KIND));
    switch (kind) {
    case NO_ITEM:
        return PySequence_Contains(owner, key) == 0;
    case CONTENTS:
        return has_contents(owner, expected);
    case HEADER:
        return hash_header((PyArrayObject *)owner) == PyLong_AsUnsignedLongLong(expected);
    case CHECKSUM:
        return hash_array((PyArrayObject *)owner) == PyLong_AsUnsignedLongLong(expected);
    case ITEM:
        found = PyObject_GetItem(owner, key);
        break;
    case ATTRIBUTE:
        found = PyObject_GetAttr(owner, key);
        break;
    default:
        found = PyObject_CallFunctionObjArgs(key, owner, NULL);
    }
    bool is_unchanged = found && (kind == CALL ? has_contents : is_same)(found, expected);
    Py_XDECREF(found);
    return is_unchanged;
}

PyObject *first_change(PyObject *module, PyObject *watches) {
    for (Py_ssize_t k = 0, count = PyTuple_Size(watches); k < count; k++) {
        if (holds(PyTuple_GetItem(watches, k))) continue;
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
        PyErr_Clear();  // what can no longer be read has changed
        return PyLong_FromSsize_t(k);
    }
    return Py_NewRef(Py_None);
}
