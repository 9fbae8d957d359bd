/* What frames.c, which knows CPython's frames, and dispatch.c, which does not, share. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* Where a frame carries on. Calling one runs the frame to its end. */
typedef struct {
    PyObject_HEAD
    PyObject *function; /* the user's function */
    PyObject *runner;   /* a resume function for it */
    PyObject *state;    /* list: the frame's locals, then its stack */
    PyObject *pending;  /* an inlined callee's Resumption, an exception to raise, or None */
    PyObject *sites;    /* maps an instruction's index to the Site that compiles from there */
    PyObject *callees;  /* maps a called function to its Site or None; None to leave callees alone */
} Resumption;

/* A frame that stopped at an instruction, so that compiled code can take over. */
typedef struct { PyObject_HEAD PyObject *index, *state; } Suspension;

extern PyTypeObject ResumptionType, SuspensionType;
extern PyObject *missing; /* stands for an unbound local, and for NULL on the stack */

/* dispatch.c. `enter` gives `missing` when the frame is to run plainly. */
PyObject *enter(PyObject *site, PyObject *const *activation, Py_ssize_t count);
PyObject *drive(PyObject *next);

/* What this thread wants from the next Python frame. With a site, `callees` is the one function
 * to give it. Without, it is called with each function and names a site. */
typedef struct { PyObject *site, *callees; } Watch;

/* frames.c */
extern int watching_threads;
Watch swap_watch(Watch wanted);
PyObject *run_resumption(Resumption *resumption);
PyObject *call_through_hook(PyObject *site, PyObject *function, PyObject *const *args, size_t nargsf, PyObject *keywords);
PyObject *restore_frame(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *suspend_frame(PyObject *module, PyObject *const *args, Py_ssize_t count);
int is_traced(void);
