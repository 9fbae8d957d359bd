/* How many threads a kernel may use at this moment. The limits change while a program runs, so
 * they only decide who takes a kernel's tasks, and are no part of its code or of its result. */
#include "runtime.h"
#include "thread_limits.h"
#include <dlfcn.h>
#include <stdatomic.h>

enum { MOST_GROUPS = 16, REFRESH_NANOSECONDS = 250000000 };

static int wanted = 1, usual = 1; /* the count that was asked for, and its default */
static int (*blas_threads)(void);
static char groups[MOST_GROUPS][512];
static atomic_int cores;
static _Atomic Word next_refresh;

/* How many positive numbers, of at most two, a control group's file starts with. */
static int read_numbers(const char *group, const char *name, long *first, long *second) {
    char path[sizeof groups[0] + 32];
    snprintf(path, sizeof path, "%.511s/%s", group, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    int count = fscanf(file, "%ld %ld", first, second);
    fclose(file);
    return count > 0 && *first > 0 ? count : 0;
}

static long cores_in_quota(const char *group) {
    long quota, period, unused;
    int has_quota = read_numbers(group, "cpu.max", &quota, &period) == 2
        || (read_numbers(group, "cpu.cfs_quota_us", &quota, &unused)
            && read_numbers(group, "cpu.cfs_period_us", &period, &unused));
    return has_quota && period > 0 ? (quota + period - 1) / period : INT_MAX;
}

static int count_cores(void) {
    long count = INT_MAX;
#if defined(__linux__)
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed)) count = CPU_COUNT(&allowed);
#endif
    for (int i = 0; i < MOST_GROUPS && groups[i][0]; i++) {
        long quota = cores_in_quota(groups[i]);
        count = Py_MIN(count, quota);
    }
    return (int)count;
}

/* threadpoolctl limits the BLAS, and kernels follow that. A limit that is no lower than the
 * default count leaves the user free to ask for more. */
int pool_size(void) {
    if (wanted == 1) return 1;
    Word time = now();
    if (time >= next_refresh) {
        cores = count_cores();
        next_refresh = time + REFRESH_NANOSECONDS;
    }
    int limit = cores, of_blas = blas_threads ? blas_threads() : 0;
    if (of_blas > 0 && of_blas < limit) limit = of_blas;
    return limit < usual ? Py_MIN(limit, wanted) : wanted;
}

static void *openblas_function(void *library, const char *name) {
    static const char *const spellings[] = {"scipy_openblas_%s64_", "scipy_openblas_%s",
                                            "openblas_%s64_", "openblas_%s"};
    char symbol[64];
    void *found = NULL;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(spellings) && !found; i++)
        snprintf(symbol, sizeof symbol, spellings[i], name), found = dlsym(library, symbol);
    return found;
}

/* In the libraries that NumPy's core is linked to. One that was built without threads always
 * answers 1, which is nobody's wish. */
static void *find_blas_threads(const char *numpy_core) {
    void *library = dlopen(numpy_core, RTLD_LAZY | RTLD_NOLOAD), *found;
    if (!library) return NULL;
    int (*is_threaded)(void) = openblas_function(library, "get_parallel");
    if (is_threaded) return is_threaded() ? openblas_function(library, "get_num_threads") : NULL;
    if ((found = dlsym(library, "MKL_Get_Max_Threads"))) return found;
    if ((found = dlsym(library, "flexiblas_get_num_threads"))) return found;
    return dlsym(library, "bli_thread_get_num_threads");
}

PyObject *follow_limits(PyObject *module, PyObject *arguments) {
    const char *numpy_core;
    PyObject *folders;
    if (!PyArg_ParseTuple(arguments, "yO!", &numpy_core, &PyList_Type, &folders)) return NULL;
    blas_threads = find_blas_threads(numpy_core);
    for (Py_ssize_t i = 0; i < MOST_GROUPS; i++) {
        const char *folder = i < PyList_GET_SIZE(folders) ? PyBytes_AsString(PyList_GET_ITEM(folders, i)) : "";
        if (!folder) return NULL;
        snprintf(groups[i], sizeof groups[i], "%s", folder);
    }
    next_refresh = 0;
    Py_RETURN_NONE;
}

PyObject *set_thread_count(PyObject *module, PyObject *arguments) {
    long count, default_count;
    if (!PyArg_ParseTuple(arguments, "ll", &count, &default_count)) return NULL;
    wanted = (int)Py_MIN(count, MAX_THREADS), usual = (int)Py_MIN(default_count, MAX_THREADS);
    Py_RETURN_NONE;
}

PyObject *allowed_threads(PyObject *module, PyObject *unused) { return PyLong_FromLong(pool_size()); }
