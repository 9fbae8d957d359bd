/* The module `_hook`. */
#include "hook.h"
#include <pthread.h>

PyMODINIT_FUNC PyInit__hook(void) {
    static PyMethodDef functions[] = {
        {"restore", (PyCFunction)restore_frame, METH_FASTCALL},
        {"suspend", (PyCFunction)suspend_frame, METH_FASTCALL},
        {"call_out", (PyCFunction)call_out, METH_FASTCALL},
        {"proceed", (PyCFunction)proceed, METH_FASTCALL},
        {"catch_calls", catch_calls, METH_O},
        {"catch_loops", catch_loops, METH_O},
        {"collect_tolls", collect_tolls, METH_NOARGS},
        {"sample_stacks", sample_stacks, METH_NOARGS},
        {"names_arrays", names_arrays, METH_VARARGS},
        {"start_sampler", start_sampler, METH_O},
        {"stop_sampler", stop_sampler, METH_NOARGS},
        {"start_helper", start_helper, METH_O},
        {"send_to_program", send_to_program, METH_O},
        {"look_at_helper", look_at_helper, METH_NOARGS},
        {"end_helper", end_helper, METH_NOARGS},
        {"is_taken", is_taken, METH_O},
        {"is_main_thread", is_main_thread, METH_NOARGS},
        {"postpone_collections", postpone_collections, METH_NOARGS},
        {"resume_collections", resume_collections, METH_NOARGS},
        {"may_switch_threads", may_switch_threads, METH_O},
        {"may_be_interrupted", may_be_interrupted, METH_O},
        {"call_soon", call_soon, METH_O},
        {NULL},
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_hook", NULL, -1, functions};
    PyObject *module = stacks_init() < 0 || polls_init() < 0 || collector_init() < 0 ? NULL : PyModule_Create(&definition);
    if (!module) return NULL;
    PyTypeObject *types[] = {&SuspensionType, &ResumptionType, &SiteType, &DispatcherType, &PollType};
    for (size_t i = 0; module && i < Py_ARRAY_LENGTH(types); i++)
        if (PyModule_AddType(module, types[i]) < 0) Py_CLEAR(module);
    missing = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type);
    if (module && PyModule_AddObjectRef(module, "MISSING", missing) < 0) Py_CLEAR(module);
    const char *below_users_frames[] = {"restore", "call_out", "proceed"};
    for (size_t i = 0; module && i < Py_ARRAY_LENGTH(below_users_frames); i++)
        if (stop_counting_calls(module, below_users_frames[i]) < 0) Py_CLEAR(module);
    gil_init();
    pthread_atfork(NULL, NULL, forget_other_threads);
    return module;
}
