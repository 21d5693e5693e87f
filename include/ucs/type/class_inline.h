/* The macros of class.h. A derived structure starts with its base, as the member `super`. */

#ifndef UCS_TYPE_CLASS_INLINE_H
#define UCS_TYPE_CLASS_INLINE_H

#include <ucs/type/class.h>

#define UCS_CLASS_NAME(type) UCS_JOIN_(type, _class)

/** The heads of a class's constructor and destructor. Both call the object `self`. */
#define UCS_CLASS_INIT_FUNC(type, ...) \
    ucs_status_t UCS_JOIN_(type, _init)(type *self UCS_V_UNUSED, ucs_class_t *own_ UCS_V_UNUSED, \
                                        int *built_ UCS_V_UNUSED, ##__VA_ARGS__)
#define UCS_CLASS_CLEANUP_FUNC(type) void UCS_JOIN_(type, _cleanup)(type *self UCS_V_UNUSED)

#define UCS_CLASS_DECLARE(type, ...) \
    UCS_CLASS_INIT_FUNC(type, ##__VA_ARGS__); \
    extern ucs_class_t UCS_CLASS_NAME(type);

/** `base` is `void` for a class without one. */
#define UCS_CLASS_DEFINE(type, base) \
    extern ucs_class_t UCS_CLASS_NAME(base); \
    ucs_class_t UCS_CLASS_NAME(type) = { \
        #type, sizeof(type), &UCS_CLASS_NAME(base), \
        (ucs_class_init_func_t)(void (*)(void))UCS_JOIN_(type, _init), \
        (ucs_class_cleanup_func_t)UCS_JOIN_(type, _cleanup)};

/** In a constructor: builds the base, and returns its status if that fails. */
#define UCS_CLASS_CALL_SUPER_INIT(base, ...) \
    { \
        ucs_status_t base_status_ = \
            UCS_JOIN_(base, _init)(&self->super, own_->superclass, built_, ##__VA_ARGS__); \
        if (base_status_ != UCS_OK) { \
            return base_status_; \
        } \
        *built_ += 1; \
    }

/** Builds an object in place and gives the status. After a failure, its bases are cleaned up. */
#define UCS_CLASS_INIT(type, object, ...) \
    __extension__({ \
        int classes_built_ = 1; \
        type *built_object_ = (type *)(object); \
        ucs_status_t init_status_ = UCS_JOIN_(type, _init)(built_object_, &UCS_CLASS_NAME(type), \
                                                           &classes_built_, ##__VA_ARGS__); \
        if (init_status_ != UCS_OK) { \
            ucs_class_call_cleanup_chain(&UCS_CLASS_NAME(type), built_object_, classes_built_); \
        } \
        init_status_; \
    })
#define UCS_CLASS_CLEANUP(type, object) \
    { ucs_class_call_cleanup_chain(&UCS_CLASS_NAME(type), object, -1); }

/** Builds an object on the heap and gives the status. After a failure, `*object_p` is null. */
#define UCS_CLASS_NEW(type, object_p, ...) \
    __extension__({ \
        void *memory_ = ucs_class_malloc(&UCS_CLASS_NAME(type)); \
        ucs_status_t new_status_ = \
            memory_ ? UCS_CLASS_INIT(type, memory_, ##__VA_ARGS__) : UCS_ERR_NO_MEMORY; \
        if (new_status_ != UCS_OK) { \
            ucs_class_free(memory_); \
            memory_ = NULL; \
        } \
        *(object_p) = (__typeof__(*(object_p)))memory_; \
        new_status_; \
    })
#define UCS_CLASS_DELETE(type, object) { UCS_CLASS_CLEANUP(type, object) ucs_class_free(object); }

#endif
