#include "accelerate/names.h"

Borrowed borrowed;

int
borrowed_init(void)
{
    static const struct {
        PyObject **field;
        const char *text;
    } objects[] =
        {
#define X(field, path) {&borrowed.field, path},
            HELPER_OBJECTS(X)
#undef X
        },
      strings[] = {
#define X(name) {&NAME(name), #name},
          HELPER_STRINGS(X)
#undef X
      };
    for (size_t i = 0; i < sizeof strings / sizeof *strings; i++) {
        *strings[i].field = PyUnicode_InternFromString(strings[i].text);
        if (*strings[i].field == NULL) {
            return -1;
        }
    }
    PyObject *resolve = import_name("pkgutil", "resolve_name");
    int status = resolve == NULL ? -1 : 0;
    for (size_t i = 0; status == 0 && i < sizeof objects / sizeof *objects; i++) {
        *objects[i].field = PyObject_CallFunction(resolve, "s", objects[i].text);
        status = *objects[i].field == NULL ? -1 : 0;
    }
    Py_XDECREF(resolve);
    return status;
}
