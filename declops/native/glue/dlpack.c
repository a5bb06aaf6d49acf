// NumPy refuses a DLPack tensor of bfloat16, but takes the same memory as uint16.
#include "glue.h"

// The start of DLPack's DLTensor, and of what wraps it since version 1.
typedef struct {
    void *data;
    int32_t device[2], rank;
    uint8_t code, bits;
} Tensor;

typedef struct {
    uint32_t version[2];
    void *context, *deleter;
    uint64_t flags;
    Tensor tensor;
} Versioned;

enum { UNSIGNED = 1, BFLOAT = 4 };

PyObject *relabel_bfloat16(PyObject *module, PyObject *capsule) {
    const char *name = "dltensor_versioned";
    Versioned *outer =
        PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
    Tensor *tensor = outer ? &outer->tensor : PyCapsule_GetPointer(capsule, "dltensor");
    if (!tensor) return NULL;
    bool is_bfloat16 = tensor->code == BFLOAT && tensor->bits == 16;
    if (is_bfloat16) tensor->code = UNSIGNED;
    return PyBool_FromLong(is_bfloat16);
}
