// Making the arrays that calls return. Large ones get their memory through a NumPy allocator of
// ours, so they lie where kernels write them fastest and yet own their data like any other array.
#include "glue.h"

// NumPy aligns to 16 bytes, so vectors straddle cache lines. From this size up, that costs more
// than changing the allocator does.
#define PLACED_BYTES (64 << 10)
// From here up, malloc tends to hand out fresh pages, and faulting them in outweighs most ops.
#define RECYCLED_BYTES (1 << 20)
#define PAGE 4096

// It stands before the data, and half a page in, for the reason that blocks.c gives.
typedef struct {
    _Alignas(64) void *memory;
    size_t bytes;
} Label;

static void *allocate(void *context, size_t bytes) {
    if (bytes > INT64_MAX / 2) return NULL;
    size_t needed = sizeof(Label) + bytes;
    char *memory = bytes >= RECYCLED_BYTES ? declops_take_block(needed) : malloc(needed + PAGE);
    if (!memory) return NULL;
    Label *label = (Label *)(memory + (PAGE / 2 - (uintptr_t)memory) % PAGE);
    *label = (Label){memory, bytes};
    return label + 1;
}

static void release(void *context, void *data, size_t unreliable_size) {
    if (!data) return;
    Label label = ((Label *)data)[-1];
    if (label.bytes >= RECYCLED_BYTES) declops_return_block(label.memory);
    else free(label.memory);
}

static void *allocate_zeros(void *context, size_t count, size_t itemsize) {
    void *data = allocate(context, count * itemsize);
    return data ? memset(data, 0, count * itemsize) : NULL;
}

static void *reallocate(void *context, void *old, size_t bytes) {
    void *data = allocate(context, bytes);
    if (!data || !old) return data;
    size_t old_bytes = ((Label *)old)[-1].bytes;
    memcpy(data, old, old_bytes < bytes ? old_bytes : bytes);
    release(context, old, old_bytes);
    return data;
}

static PyDataMem_Handler handler = {
    "declops", 1, {NULL, allocate, allocate_zeros, reallocate, release}};
static PyObject *allocator;

typedef struct {
    npy_intp bytes, rank, axes[];  // the shape, and then the strides in bytes
} Layout;

// An allocator that the program has chosen itself is left in place.
static bool uses_default_allocator(void) {
    PyObject *current = PyDataMem_GetHandler();
    Py_XDECREF(current);
    return current == PyDataMem_DefaultHandler;
}

// `kind` is a dtype, and the bytes of a Layout.
static PyObject *make_array(PyObject *kind, PyObject *unused) {
    const Layout *layout = (const Layout *)PyBytes_AsString(PyTuple_GetItem(kind, 1));
    PyObject *usual = NULL;
    bool is_placed = layout->bytes >= PLACED_BYTES && uses_default_allocator();
    if (is_placed && !(usual = PyDataMem_SetHandler(allocator))) return NULL;
    PyArray_Descr *dtype = (PyArray_Descr *)Py_NewRef(PyTuple_GetItem(kind, 0));
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, dtype, layout->rank, layout->axes,
                                           layout->axes + layout->rank, NULL, 0, NULL);
    if (usual) {
        Py_XDECREF(PyDataMem_SetHandler(usual));
        Py_DECREF(usual);
    }
    return array;
}

PyObject *array_maker(PyObject *module, PyObject *kind) {
    static PyMethodDef definition = {"make_array", make_array, METH_NOARGS, NULL};
    return PyCFunction_New(&definition, kind);
}

int init_results(void) {
    allocator = PyCapsule_New(&handler, "mem_handler", NULL);
    return allocator ? 0 : -1;
}
