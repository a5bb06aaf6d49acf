// A repeated call, from its Python arguments to its results. It is described by a key, and the
// cache has under that key what fast_path.py recorded: the program, and where each operand comes
// from. Building such a key in Python takes longer than all the rest of a small call.
#include "glue.h"

// A call with more than these has no key.
#define MAX_WORDS 512
#define MAX_LEAVES 64

// The arguments of `repeat_call`, and the fields of an `Entry` and of an `OperandSource`.
enum { OP, INPUTS, T_ARGS, I_ARGS, NAMED, OUTPUTS, INPLACE, RNG };
enum { PROGRAM, SOURCES, FIRST_OUTPUT };
enum { LEAF, MAKE };

static PyObject *cache;
static struct {
    PyObject *leaf_names, *returns_one, *present, *call_slowly;
} attributes;  // of an op

// A leaf is a value that the key describes but does not hold: an input, a setting, an output or
// the rng.
typedef struct {
    int word_count, leaf_count;
    int64_t words[MAX_WORDS];
    PyObject *leaves[MAX_LEAVES];
} Key;

// Each of these adds to the key, and is false if the call can have none.

static bool add_word(Key *key, int64_t word) {
    if (key->word_count == MAX_WORDS) return false;
    key->words[key->word_count++] = word;
    return true;
}

static bool add_bytes(Key *key, const void *bytes, Py_ssize_t length) {
    if (!add_word(key, length) || length / 8 >= MAX_WORDS - key->word_count) return false;
    key->words[key->word_count + length / 8] = 0;
    memcpy(key->words + key->word_count, bytes, length);
    key->word_count += (length + 7) / 8;
    return true;
}

static bool is_sequence(PyObject *value) {
    return PyTuple_CheckExact(value) || PyList_CheckExact(value);
}

static bool add_each(Key *key, PyObject *sequence, bool (*add)(Key *, PyObject *)) {
    if (!is_sequence(sequence) || !add_word(key, Py_SIZE(sequence))) return false;
    PyObject *(*item)(PyObject *, Py_ssize_t) =
        PyTuple_CheckExact(sequence) ? PyTuple_GetItem : PyList_GetItem;
    for (Py_ssize_t k = 0; k < Py_SIZE(sequence); k++)
        if (!add(key, item(sequence, k))) return false;
    return true;
}

// A float counts by its bits, since 0.0 and -0.0 are equal but need different plans.
static bool add_argument(Key *key, PyObject *value) {
    if (!add_word(key, (intptr_t)Py_TYPE(value))) return false;
    if (is_sequence(value)) return add_each(key, value, add_argument);
    if (value == Py_None || PyBool_Check(value)) return add_word(key, value == Py_True);
    if (PyLong_CheckExact(value)) {
        int overflow;
        return add_word(key, PyLong_AsLongLongAndOverflow(value, &overflow)) && !overflow;
    }
    if (PyFloat_CheckExact(value)) return add_bytes(key, &(double){PyFloat_AsDouble(value)}, 8);
    if (PyArray_DescrCheck(value)) return add_word(key, ((PyArray_Descr *)value)->type_num);
    if (PyType_Check(value)) {  // such as numpy.float32, whose address is never another's
        bool is_static = !(PyType_GetFlags((PyTypeObject *)value) & Py_TPFLAGS_HEAPTYPE);
        return is_static && add_word(key, (intptr_t)value);
    }
    if (!PyUnicode_CheckExact(value)) return false;
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(value, &length);
    if (!text) PyErr_Clear();
    return text && add_bytes(key, text, length);
}

static bool add_leaf(Key *key, PyObject *value) {
    if (key->leaf_count == MAX_LEAVES || !add_word(key, (intptr_t)Py_TYPE(value))) return false;
    key->leaves[key->leaf_count++] = Py_NewRef(value);
    if (!PyArray_CheckExact(value)) return true;
    PyArrayObject *array = (PyArrayObject *)value;
    int flags = PyArray_FLAGS(array) & (NPY_ARRAY_ALIGNED | NPY_ARRAY_WRITEABLE);
    bool fits = add_word(key, (int64_t)PyArray_TYPE(array) << 32 | PyArray_NDIM(array) << 24 |
                                  PyArray_DESCR(array)->byteorder << 16 | flags);
    for (int k = 0; fits && k < PyArray_NDIM(array); k++)
        fits = add_word(key, PyArray_DIM(array, k)) && add_word(key, PyArray_STRIDE(array, k));
    return fits;
}

static bool add_keywords(Key *key, PyObject *named, PyObject *op) {
    if (!named || PyDict_Size(named) == 0) return true;
    PyObject *leaves = PyObject_GetAttr(op, attributes.leaf_names), *name, *value;
    bool fits = leaves && add_word(key, NAMED) && add_word(key, PyDict_Size(named));
    for (Py_ssize_t position = 0; fits && PyDict_Next(named, &position, &name, &value);) {
        fits = PyUnicode_CheckExact(name) && add_argument(key, name) &&
               (PySet_Contains(leaves, name) ? add_leaf(key, value) : add_argument(key, value));
    }
    Py_XDECREF(leaves);
    return fits;
}

// Which leaves start at one address. With any other overlap, the slow path has to judge each call.
static bool add_overlaps(Key *key) {
    Span spans[MAX_LEAVES];
    for (int k = 0; k < key->leaf_count; k++) {
        spans[k] = span_of(key->leaves[k]);
        for (int other = 0; other < k; other++) {
            if (!spans_meet(spans[k], spans[other])) continue;
            if (spans[k].data != spans[other].data || !add_word(key, -k * MAX_LEAVES - other))
                return false;
        }
    }
    return true;
}

// An item that has its default adds nothing, so that `call_op` can leave it out.
static bool add_item(Key *key, PyObject *const *call, int item) {
    PyObject *value = call[item];
    switch (item) {
    case T_ARGS:
    case I_ARGS:
        if (is_sequence(value) && Py_SIZE(value) == 0) return true;
        return add_word(key, item) && add_argument(key, value);
    case NAMED:
        return PyDict_CheckExact(value) && add_keywords(key, value, call[OP]);
    case OUTPUTS:
        if (value == Py_None) return true;
        if (!add_word(key, item)) return false;
        if (PyArray_CheckExact(value)) return add_leaf(key, value) && add_overlaps(key);
        return add_each(key, value, add_leaf) && add_overlaps(key);
    case INPLACE:
        return value == Py_False || (value == Py_True && add_word(key, item) && add_overlaps(key));
    default:
        return value == Py_None || (add_word(key, RNG) && add_leaf(key, value));
    }
}

static bool start_key(Key *key, PyObject *op, PyObject *inputs) {
    key->word_count = key->leaf_count = 0;
    return add_word(key, (intptr_t)op) && add_each(key, inputs, add_leaf);
}

static PyObject *operand_from(PyObject *source, const Key *key) {
    PyObject *number = PyTuple_GetItem(source, LEAF), *make = PyTuple_GetItem(source, MAKE);
    if (number == Py_None) return PyObject_CallNoArgs(make);
    PyObject *leaf = key->leaves[PyLong_AsSsize_t(number)];
    return make == Py_None ? Py_NewRef(leaf) : PyObject_CallFunctionObjArgs(make, leaf, NULL);
}

// The results; or null if a source raised or declined, or the program did not run through.
static PyObject *follow(PyObject *entry, const Key *key) {
    PyObject *sources = PyTuple_GetItem(entry, SOURCES), *results = NULL;
    PyObject *operands = PyTuple_New(Py_SIZE(sources));
    for (Py_ssize_t k = 0; operands && k < Py_SIZE(sources); k++) {
        PyObject *operand = operand_from(PyTuple_GetItem(sources, k), key);
        if (operand) PyTuple_SetItem(operands, k, operand);
        if (!operand || operand == Py_NotImplemented) Py_CLEAR(operands);
    }
    const Program *program = PyLong_AsVoidPtr(PyTuple_GetItem(entry, PROGRAM));
    Py_ssize_t first_output = PyLong_AsSsize_t(PyTuple_GetItem(entry, FIRST_OUTPUT));
    if (operands && run_on_arrays(program, operands) == RUN_OK)
        results = PyTuple_GetSlice(operands, first_output, Py_SIZE(operands));
    Py_XDECREF(operands);
    return results;
}

// `reads` is words: the numbers of the leaves on whose values the plan depends, and an end mark.
static bool add_values(Key *key, PyObject *reads) {
    const int64_t *words = (const int64_t *)PyBytes_AsString(reads);
    Py_ssize_t count = PyBytes_Size(reads) / 8;
    bool fits = true;
    for (Py_ssize_t k = 0; fits && k < count - 1; k++) {
        PyObject *leaf = key->leaves[words[k]];
        PyArrayObject *array = (PyArrayObject *)leaf;
        fits = PyArray_CheckExact(leaf) ? add_bytes(key, PyArray_DATA(array), PyArray_NBYTES(array))
                                        : add_argument(key, leaf);
    }
    for (Py_ssize_t k = 0; fits && k < count; k++) fits = add_word(key, words[k]);
    return fits;
}

static PyObject *as_bytes(Key *key) {
    return PyBytes_FromStringAndSize((const char *)key->words, 8 * key->word_count);
}

// The results; the key, if the cache lacks it; or null.
static PyObject *look_up(Key *key) {
    PyObject *bytes = as_bytes(key);
    PyObject *entry = bytes ? PyDict_GetItemWithError(cache, bytes) : NULL;
    if (!entry) return bytes;
    Py_DECREF(bytes);
    if (PyBytes_CheckExact(entry)) return add_values(key, entry) ? look_up(key) : NULL;
    if (entry == Py_None) return NULL;
    Py_INCREF(entry);  // another thread may evict it meanwhile
    PyObject *results = follow(entry, key);
    Py_DECREF(entry);
    return results;
}

// As `look_up` if the key `is_whole`, and else null. Either way it releases the leaves.
static PyObject *answer_to(Key *key, bool is_whole) {
    PyObject *answer = is_whole ? look_up(key) : NULL;
    for (int k = 0; k < key->leaf_count; k++) Py_DECREF(key->leaves[k]);
    return answer;
}

PyObject *repeat_call(PyObject *module, PyObject *const *call, Py_ssize_t count) {
    if (count != RNG + 1) return PyErr_Format(PyExc_TypeError, "a call has %d items", RNG + 1);
    Key key;
    bool fits = start_key(&key, call[OP], call[INPUTS]);
    for (int item = T_ARGS; fits && item <= RNG; item++) fits = add_item(&key, call, item);
    PyObject *answer = answer_to(&key, fits);
    return answer || PyErr_Occurred() ? answer : Py_NewRef(Py_None);
}

PyObject *describe(PyObject *module, PyObject *values) {
    Key key;
    PyObject *bytes = start_key(&key, NULL, values) ? as_bytes(&key) : Py_NewRef(Py_None);
    for (int k = 0; k < key.leaf_count; k++) Py_DECREF(key.leaves[k]);
    return bytes;
}

static PyObject *present(PyObject *op, PyObject *results) {
    PyObject *returns_one = PyObject_GetAttr(op, attributes.returns_one);
    if (!returns_one) return NULL;
    Py_DECREF(returns_one);  // a bool
    if (returns_one == Py_True) return Py_NewRef(PyTuple_GetItem(results, 0));
    return PyObject_CallMethodObjArgs(op, attributes.present, results, NULL);
}

// An op's `__call__`. One with `out`, `inplace` or `rng` among its keywords has its entry under
// another key, and finds it by way of Python.
static PyObject *call_op(PyObject *op, PyObject *inputs, PyObject *named) {
    Key key;
    bool fits = start_key(&key, op, inputs) && add_keywords(&key, named, op);
    PyObject *answer = answer_to(&key, fits), *result = NULL;
    if (answer && PyTuple_CheckExact(answer)) result = present(op, answer);
    else if (!PyErr_Occurred())  // a null `named` ends the arguments early
        result = PyObject_CallMethodObjArgs(op, attributes.call_slowly, inputs, named, NULL);
    Py_XDECREF(answer);
    return result;
}

PyObject *set_fast_path_cache(PyObject *module, PyObject *dict) {
    cache = Py_NewRef(dict);
    return Py_NewRef(Py_None);
}

// `FastCallable` is the base of `Op`. Its `__call__` is in C, since a Python frame costs as much as
// a repeated call.
int init_fast_path(PyObject *module) {
    static PyType_Slot slots[] = {{Py_tp_call, call_op}, {0, NULL}};
    static PyType_Spec spec = {"declops.native._glue.FastCallable", .slots = slots,
                               .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE};
    attributes.leaf_names = PyUnicode_InternFromString("_leaf_names");
    attributes.returns_one = PyUnicode_InternFromString("_returns_one");
    attributes.present = PyUnicode_InternFromString("_present");
    attributes.call_slowly = PyUnicode_InternFromString("_call_slowly");
    PyObject *type = PyErr_Occurred() ? NULL : PyType_FromSpec(&spec);
    int status = PyModule_AddObjectRef(module, "FastCallable", type);
    Py_XDECREF(type);
    return status;
}
