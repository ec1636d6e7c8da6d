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
