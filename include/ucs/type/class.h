/* Single inheritance for C structures.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_TYPE_CLASS_H
#define UCS_TYPE_CLASS_H

#include <ucs/type/status.h>
#include <stddef.h>

/** A constructor. Each class has its own further arguments, and only its macros call it. */
typedef ucs_status_t (*ucs_class_init_func_t)(void *object, ...);

/** A destructor for one class's own fields. */
typedef void (*ucs_class_cleanup_func_t)(void *object);

/** What `UCS_CLASS_DEFINE` records about a class. */
struct ucs_class {
    const char *name;
    size_t size;
    struct ucs_class *superclass;
    ucs_class_init_func_t init;
    ucs_class_cleanup_func_t cleanup;
};

typedef struct ucs_class ucs_class_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** The root of every hierarchy. */
extern ucs_class_t void_class;

/**
 * Runs destructors from the derived class up to the root. A `limit` that is not negative keeps to
 * that many classes, counted from the root: those whose constructors have finished.
 */
void ucs_class_call_cleanup_chain(ucs_class_t *cls, void *obj, int limit);

/** Returns uninitialised memory for one instance, or null. */
void *ucs_class_malloc(ucs_class_t *cls);

/** Frees what `ucs_class_malloc` returned. */
void ucs_class_free(void *obj);

/** Logs an error unless there is an object exactly when `status` is `UCS_OK`. */
void ucs_class_check_new_func_result(ucs_status_t status, void *obj);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#include <ucs/type/class_inline.h>

#endif
