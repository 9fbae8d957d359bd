/* What `thread_limits.c` gives to the pool and to Python. */
enum { MAX_THREADS = 64 };

PyObject *follow_limits(PyObject *module, PyObject *arguments);
PyObject *allowed_threads(PyObject *module, PyObject *unused);
