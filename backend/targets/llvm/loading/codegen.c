/* Runs LLVM, from llvmlite's library, on threads of its own and without the GIL.
 *
 * llvmlite's Python binding takes longer to import than a small function takes to compile, lets one
 * thread at a time into LLVM, and wants the GIL back after each call. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

enum { MOST_THREADS = 8, STACK_SIZE = 16 << 20, HALT = SIGURG };
enum { NONE, VECTORS, LOOPS }; /* `Effort` */

/* As llvmlite 0.50 exports them, each with the prefix LLVMPY_. */
#define FUNCTIONS(F) \
    F(void, InitializeNativeTarget, void) \
    F(void, InitializeNativeAsmPrinter, void) \
    F(void, GetProcessTriple, char **) \
    F(void, GetHostCPUName, char **) \
    F(int, GetHostCPUFeatures, char **) \
    F(void *, GetTargetFromTriple, const char *, char **) \
    F(void *, CreateTargetMachine, void *, const char *, const char *, const char *, int, \
      const char *, const char *, int, int, const char *) \
    F(void, DisposeTargetMachine, void *) \
    F(void *, CreateTargetMachineData, void *) \
    F(void, CopyStringRepOfTargetData, void *, char **) \
    F(void, DisposeTargetData, void *) \
    F(void *, ContextCreate, void) \
    F(void, ContextDispose, void *) \
    F(void *, ParseAssembly, void *, const char *, char **) \
    F(void *, ModuleFunctionsIter, void *) \
    F(void *, FunctionsIterNext, void *) \
    F(void, DisposeFunctionsIter, void *) \
    F(int, IsDeclaration, void *) \
    F(void *, CreatePipelineTuningOptions, void) \
    F(void, DisposePipelineTuningOptions, void *) \
    F(void *, CreatePassBuilder, void *, void *) \
    F(void, DisposePassBuilder, void *) \
    F(void *, CreateNewModulePassManager, void) \
    F(void, module_AddSROAPass, void *) \
    F(void, module_AddInstCombinePass, void *) \
    F(void, module_AddSimplifyCFGPass, void *) \
    F(void, RunNewModulePassManager, void *, void *, void *) \
    F(void, DisposeNewModulePassManger, void *) \
    F(void *, buildFunctionSimplificationPipeline, void *, int) \
    F(void, RunNewFunctionPassManager, void *, void *, void *) \
    F(void, DisposeNewFunctionPassManger, void *) \
    F(void *, TargetMachineEmitToMemory, void *, void *, int, char **) \
    F(const char *, GetBufferStart, void *) \
    F(size_t, GetBufferSize, void *) \
    F(void, DisposeMemoryBuffer, void *)

#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
static struct {
    FUNCTIONS(DECLARE)
    char *triple, *processor, *features, *layout;
    void *target;
    char *error; /* why it could not be loaded */
} llvm;

typedef struct {
    const char *text;
    int effort;
    void *output;
    char *error;
} Unit;

typedef struct {
    Unit *units;
    Py_ssize_t count;
    int as_object;
    atomic_long taken;
} Batch;

/* LLVM */

static void *new_machine(int effort) {
    return llvm.CreateTargetMachine(llvm.target, llvm.triple, llvm.processor, llvm.features,
                                    effort == NONE ? 0 : 2, "default", "jitdefault", 0, 1, "");
}

/* A run leaves its builder with dangling callbacks, so each has its own. */
static void run_passes(void (*run)(void *, void *, void *), void *passes, void *code, void *machine, void *options) {
    void *builder = llvm.CreatePassBuilder(machine, options);
    run(passes, code, builder);
    llvm.DisposePassBuilder(builder);
}

static void simplify_loops(void *module, void *machine, void *options) {
    void *builder = llvm.CreatePassBuilder(machine, options), *functions = llvm.ModuleFunctionsIter(module);
    void *passes = llvm.buildFunctionSimplificationPipeline(builder, 2);
    for (void *function; (function = llvm.FunctionsIterNext(functions));)
        if (!llvm.IsDeclaration(function)) run_passes(llvm.RunNewFunctionPassManager, passes, function, machine, options);
    llvm.DisposeNewFunctionPassManger(passes);
    llvm.DisposeFunctionsIter(functions);
    llvm.DisposePassBuilder(builder);
}

static void optimise(void *module, void *machine, int effort) {
    void *options = llvm.CreatePipelineTuningOptions(), *passes = llvm.CreateNewModulePassManager();
    llvm.module_AddSROAPass(passes);
    llvm.module_AddInstCombinePass(passes);
    llvm.module_AddSimplifyCFGPass(passes);
    run_passes(llvm.RunNewModulePassManager, passes, module, machine, options);
    llvm.DisposeNewModulePassManger(passes);
    if (effort == LOOPS) simplify_loops(module, machine, options);
    llvm.DisposePipelineTuningOptions(options);
}

/* Leaves neither an output nor an error if memory runs out. */
static void translate(Unit *unit, int as_object) {
    char *text;
    const char *format = "target triple = \"%s\" target datalayout = \"%s\" %s";
    if (asprintf(&text, format, llvm.triple, llvm.layout, unit->text) < 0) return;
    void *context = llvm.ContextCreate(), *machine = new_machine(unit->effort);
    void *module = llvm.ParseAssembly(context, text, &unit->error);
    if (module && unit->effort != NONE) optimise(module, machine, unit->effort);
    if (module) unit->output = llvm.TargetMachineEmitToMemory(machine, module, as_object, &unit->error);
    llvm.ContextDispose(context); /* and its module */
    llvm.DisposeTargetMachine(machine);
    free(text);
}

static void *translate_units(void *argument) {
    Batch *batch = argument;
    for (long next; (next = batch->taken++) < batch->count;) translate(&batch->units[next], batch->as_object);
    return NULL;
}

static void *load(void *path) {
    void *library = dlopen(path, RTLD_LAZY);
#define FIND(result, name, ...) && (llvm.name = dlsym(library, "LLVMPY_" #name))
    if (!(library FUNCTIONS(FIND))) return llvm.error = strdup(dlerror());
    llvm.InitializeNativeTarget();
    llvm.InitializeNativeAsmPrinter();
    llvm.GetProcessTriple(&llvm.triple);
    llvm.GetHostCPUName(&llvm.processor);
    if (!llvm.GetHostCPUFeatures(&llvm.features)) llvm.features = "";
    if (!(llvm.target = llvm.GetTargetFromTriple(llvm.triple, &llvm.error))) return NULL;
    void *machine = new_machine(VECTORS), *layout = llvm.CreateTargetMachineData(machine);
    llvm.CopyStringRepOfTargetData(layout, &llvm.layout);
    llvm.DisposeTargetData(layout);
    llvm.DisposeTargetMachine(machine);
    return NULL;
}

/* Threads */

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER; /* held to start threads, or join them */
static pthread_t threads[MOST_THREADS];
static atomic_int thread_count;
static char *library_path;

/* The program's signals go to its own threads. If none can be started, the caller does the work. */
static void start(void *(*work)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (const int *number = (int[]){HALT, SIGSEGV, SIGBUS, 0}; *number; number++) sigdelset(&blocked, *number);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    int has_failed = pthread_create(&threads[thread_count], &attributes, work, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    if (has_failed) work(argument);
    else thread_count++;
}

static void join(void) {
    for (; thread_count; thread_count--) pthread_join(threads[thread_count - 1], NULL);
}

/* Exit does not wait for LLVM, but destroys its statics. So the threads sleep through that: not
 * for ever, as one may hold a lock of malloc's that the exit needs. */
static void doze(int number) { nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL); }

static void halt(void) {
    for (int count = thread_count; count--;) {
        signal(HALT, doze);
        pthread_kill(threads[count], HALT);
    }
}

/* A child must not inherit a half-loaded library. */
static void before_fork(void) {
    pthread_mutex_lock(&turn);
    join();
}

static void after_fork(void) { pthread_mutex_unlock(&turn); }

/* Python */

static PyObject *start_loading(PyObject *module, PyObject *path) {
    if (library_path) Py_RETURN_NONE;
    if (!PyBytes_Check(path)) return PyErr_Format(PyExc_TypeError, "a path must be bytes");
    if (!(library_path = strdup(PyBytes_AS_STRING(path)))) return PyErr_NoMemory();
    Py_AtExit(halt);
    pthread_atfork(before_fork, after_fork, after_fork);
    pthread_mutex_lock(&turn);
    start(load, library_path);
    pthread_mutex_unlock(&turn);
    Py_RETURN_NONE;
}

/* Gives whether LLVM is there. */
static int run(Batch *batch, int most_threads) {
    Py_BEGIN_ALLOW_THREADS
    pthread_mutex_lock(&turn);
    join();
    for (int i = 0; llvm.layout && i < Py_MIN(Py_MIN(most_threads, MOST_THREADS), batch->count); i++)
        start(translate_units, batch);
    join();
    pthread_mutex_unlock(&turn);
    Py_END_ALLOW_THREADS
    if (!llvm.layout) PyErr_Format(PyExc_OSError, "LLVM cannot be loaded: %s", llvm.error ?: "it was not asked for");
    return llvm.layout != NULL;
}

static PyObject *output_of(Unit *unit) {
    if (unit->output) return PyBytes_FromStringAndSize(llvm.GetBufferStart(unit->output), llvm.GetBufferSize(unit->output));
    return unit->error ? PyErr_Format(PyExc_RuntimeError, "LLVM: %s", unit->error) : PyErr_NoMemory();
}

static PyObject *translate_all(PyObject *module, PyObject *arguments) {
    PyObject *given, *outputs = NULL;
    Batch batch = {0};
    int most_threads, is_valid = 1;
    if (!PyArg_ParseTuple(arguments, "O!ip", &PyTuple_Type, &given, &most_threads, &batch.as_object)) return NULL;
    batch.count = PyTuple_GET_SIZE(given);
    if (!(batch.units = PyMem_Calloc(batch.count, sizeof(Unit)))) return PyErr_NoMemory();
    for (Py_ssize_t i = 0; is_valid && i < batch.count; i++)
        is_valid = PyArg_Parse(PyTuple_GET_ITEM(given, i), "(si)", &batch.units[i].text, &batch.units[i].effort);
    if (is_valid && run(&batch, most_threads)) outputs = PyList_New(batch.count);
    for (Py_ssize_t i = 0; i < batch.count; i++) {
        PyObject *output = outputs ? output_of(&batch.units[i]) : NULL;
        if (output) PyList_SET_ITEM(outputs, i, output);
        else Py_CLEAR(outputs);
        if (batch.units[i].output) llvm.DisposeMemoryBuffer(batch.units[i].output);
        free(batch.units[i].error);
    }
    PyMem_Free(batch.units);
    return outputs;
}

static PyObject *processor(PyObject *module, PyObject *unused) {
    return run(&(Batch){0}, 0) ? Py_BuildValue("ss", llvm.processor, llvm.features) : NULL;
}

#if defined(__x86_64__)
/* Zeros for a leaf that the processor lacks. */
static PyObject *cpuid(PyObject *module, PyObject *arguments) {
    unsigned leaf, subleaf, a = 0, b = 0, c = 0, d = 0;
    if (!PyArg_ParseTuple(arguments, "II", &leaf, &subleaf)) return NULL;
    __get_cpuid_count(leaf, subleaf, &a, &b, &c, &d);
    return Py_BuildValue("IIII", a, b, c, d);
}

/* Which registers the operating system saves: XCR0. */
static PyObject *saved_state(PyObject *module, PyObject *unused) {
    unsigned a, b, c, d, low = 0;
    __cpuid(1, a, b, c, d);
    if (c & bit_OSXSAVE) __asm__ volatile("xgetbv" : "=a"(low), "=d"(d) : "c"(0));
    return PyLong_FromUnsignedLong(low);
}
#endif

static PyMethodDef methods[] = {
#if defined(__x86_64__)
    {"cpuid", cpuid, METH_VARARGS},
    {"saved_state", saved_state, METH_NOARGS},
#endif
    {"start_loading", start_loading, METH_O},
    {"translate", translate_all, METH_VARARGS},
    {"processor", processor, METH_NOARGS},
    {NULL},
};

PyMODINIT_FUNC PyInit__codegen(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_codegen", .m_size = -1, .m_methods = methods};
    return PyModule_Create(&definition);
}
