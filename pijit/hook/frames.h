/* How CPython's frames differ from 3.11 to 3.14. */
#include "hook.h"
#define Py_BUILD_CORE
#undef _PyGC_FINALIZED

#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_frame.h>
#include <internal/pycore_interpframe.h>
#include <internal/pycore_stackref.h>
typedef _PyStackRef Slot;
#define BORROW(reference) (PyStackRef_IsNull(reference) ? NULL : PyStackRef_AsPyObjectBorrow(reference))
static inline Slot reference_to(PyObject *value) { return value ? PyStackRef_FromPyObjectNew(value) : PyStackRef_NULL; }
#define REFERENCE(value) reference_to(value)
#define REPLACE(slot, value) /* PyStackRef_XSETREF came with 3.14.4 */ \
    do { _PyStackRef replaced = (slot); (slot) = REFERENCE(value); PyStackRef_XCLOSE(replaced); } while (0)
#define STACK_TOP(frame) ((frame)->stackpointer - (frame)->localsplus)
#define SET_STACK_TOP(frame, top) ((frame)->stackpointer = (frame)->localsplus + (top))
#else
#include <internal/pycore_frame.h>
typedef PyObject *Slot;
#define BORROW(reference) (reference)
#define REFERENCE(value) Py_XNewRef(value)
#define REPLACE(slot, value) Py_XSETREF(slot, Py_XNewRef(value))
#define STACK_TOP(frame) ((frame)->stacktop)
#define SET_STACK_TOP(frame, top) ((frame)->stacktop = (top))
#endif

#if PY_VERSION_HEX >= 0x030D0000
#define CURRENT_FRAME(thread) ((thread)->current_frame)
#define CODE(frame) _PyFrame_GetCode(frame)
#define SET_CODE(frame, code) REPLACE((frame)->f_executable, code)
#define INSTRUCTION(frame) ((frame)->instr_ptr)
#else
#define CURRENT_FRAME(thread) ((thread)->cframe->current_frame)
#define CODE(frame) ((frame)->f_code)
#define SET_CODE(frame, code) Py_SETREF((frame)->f_code, (PyCodeObject *)Py_NewRef(code))
#define INSTRUCTION(frame) ((frame)->prev_instr)
#endif

#if PY_VERSION_HEX >= 0x030C0000
#define FUNCTION(frame) BORROW((frame)->f_funcobj)
#else
#define FUNCTION(frame) ((PyObject *)(frame)->f_func)
#endif

/* A frame's state is its locals and cells, then its stack. Its free cells lie between. */
static inline Py_ssize_t local_count(_PyInterpreterFrame *frame) {
    return CODE(frame)->co_nlocalsplus - CODE(frame)->co_nfreevars;
}

static inline Py_ssize_t slot_of(_PyInterpreterFrame *frame, Py_ssize_t locals, Py_ssize_t i) {
    return i < locals ? i : CODE(frame)->co_nlocalsplus + i - locals;
}

/* frames.c */
Suspension *copy_state(_PyInterpreterFrame *frame, PyObject *index, Py_ssize_t locals, Py_ssize_t depth);
