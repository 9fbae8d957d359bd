/* CPython gives a Python function its caller's references to the arguments, so that one dies when
 * its parameter is rebound. To any other callee it only lends them. A decorated function takes them. */
#include "frames.h"
#include <opcode.h>

/* The caller's stack items for these arguments, or NULL if the call came by
 * way of other code, which may still need them. The instruction's own argument is their number. */
static Slot *on_callers_stack(const DecoratedCall *call, Py_ssize_t *count) {
    _PyInterpreterFrame *frame = CURRENT_FRAME(PyThreadState_Get());
    if (!frame) return NULL;
    Slot *bottom = frame->localsplus + CODE(frame)->co_nlocalsplus;
    PyObject *bytecode = PyCode_GetCode(CODE(frame)); /* unspecialised, and cached */
    if (!bytecode) return PyErr_Clear(), NULL;
    const uint8_t *instruction = (uint8_t *)PyBytes_AS_STRING(bytecode) + Py_MAX(_PyInterpreterFrame_LASTI(frame), 0) * sizeof(_Py_CODEUNIT);
    uint8_t opcode = instruction[0];
    *count = instruction[1];
    Py_DECREF(bytecode);
#ifdef CALL_KW
    if (opcode != (call->keywords ? CALL_KW : CALL)) return NULL;
#else
    if (opcode != CALL) return NULL;
#endif
    Py_ssize_t total = PyVectorcall_NARGS(call->nargsf) + (call->keywords ? PyTuple_GET_SIZE(call->keywords) : 0);
#if PY_VERSION_HEX >= 0x030E0000
    Slot *end = frame->stackpointer - !!call->keywords;
#else
    if (call->args <= bottom || call->args + total > bottom + CODE(frame)->co_stacksize) return NULL;
    Slot *end = (Slot *)call->args + total;
#endif
    Py_ssize_t has_receiver = total - *count;
    Slot *first = end - *count;
    if ((has_receiver != 0 && has_receiver != 1) || first - 2 < bottom) return NULL;
    if (BORROW(first[PY_VERSION_HEX >= 0x030D0000 || has_receiver ? -2 : -1]) != call->callee) return NULL;
    for (Py_ssize_t i = 0; i < *count; i++)
        if (BORROW(first[i]) != call->args[has_receiver + i]) return NULL;
    if (PY_VERSION_HEX >= 0x030E0000) return first; /* whose interpreter keeps the receiver in a variable too */
    *count += has_receiver;
    return first - has_receiver;
}

/* The callee must have references of its own by now, and must not look at the call's again. */
void take_arguments(const DecoratedCall *call) {
    Py_ssize_t count;
    Slot *items = on_callers_stack(call, &count);
    while (items && count--) REPLACE(items[count], Py_None);
}
