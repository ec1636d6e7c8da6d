#include "cpython/state.h"

State state;

PyObject *
import_name(const char *module, const char *attribute)
{
    PyObject *imported = PyImport_ImportModule(module);
    if (imported != NULL && attribute != NULL) {
        Py_SETREF(imported, PyObject_GetAttrString(imported, attribute));
    }
    return imported;
}

PyObject *
raise_unexpected_python(const char *what)
{
    PyErr_Clear();
    PyObject *kind = import_name("aioev._originals", "UnexpectedPython");
    if (kind != NULL) {
        PyErr_Format(kind, "aioev does not know this Python's version of %s", what);
        Py_DECREF(kind);
    }
    return NULL;
}

int
note_surprise(const char *what)
{
    PyObject *surprises = import_name("aioev._originals", "surprises");
    PyObject *result = surprises ? PyObject_CallMethod(surprises, "append", "s", what) : NULL;
    Py_XDECREF(surprises);
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

int
state_init(void)
{
    static const struct {
        PyObject **field;
        const char *module, *attribute;
    } imports[] = {
#define X(field, module, attribute) {&state.field, module, attribute},
        IMPORTED_NAMES(X)
#undef X
    };
    static const struct {
        PyObject **field;
        const char *text;
    } strings[] = {{&STR(default_), "default"},
#define X(name) {&STR(name), #name},
                   INTERNED_NAMES(X)
#undef X
    };
    for (size_t i = 0; i < sizeof imports / sizeof *imports; i++) {
        *imports[i].field = import_name(imports[i].module, imports[i].attribute);
        if (*imports[i].field == NULL) {
            if (PyErr_ExceptionMatches(PyExc_AttributeError) ||
                PyErr_ExceptionMatches(PyExc_ImportError)) {
                raise_unexpected_python(imports[i].attribute ?: imports[i].module);
            }
            return -1;
        }
    }
    for (size_t i = 0; i < sizeof strings / sizeof *strings; i++) {
        *strings[i].field = PyUnicode_InternFromString(strings[i].text);
        if (*strings[i].field == NULL) {
            return -1;
        }
    }
    state.context_keyword = PyTuple_Pack(1, STR(context));
    if (state.context_keyword == NULL) {
        return -1;
    }
    state.loop_keyword = PyTuple_Pack(1, STR(loop));
    return state.loop_keyword == NULL ? -1 : 0;
}
