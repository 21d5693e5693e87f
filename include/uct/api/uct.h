/* As much of UCT as programs need to start. It has no components.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCT_API_UCT_H
#define UCT_API_UCT_H

#include <uct/api/version.h>
#include <ucs/async/async_fwd.h>
#include <ucs/type/thread_mode.h>
#include <stddef.h>
#include <stdint.h>

struct uct_component;

struct uct_component_attr;

struct uct_device_addr;

struct uct_ep;

struct uct_ep_addr;

struct uct_ep_params;

struct uct_iface;

struct uct_iface_addr;

struct uct_iface_attr;

struct uct_iface_config;

struct uct_iface_params;

struct uct_md;

struct uct_md_attr;

struct uct_md_config;

struct uct_rkey_bundle;

struct uct_tl_resource_desc;

struct uct_worker;

typedef struct uct_component *uct_component_h;

typedef struct uct_component_attr uct_component_attr_t;

typedef struct uct_md_config uct_md_config_t;

typedef struct uct_md *uct_md_h;

typedef struct uct_tl_resource_desc uct_tl_resource_desc_t;

typedef struct uct_worker *uct_worker_h;

typedef struct uct_iface_config uct_iface_config_t;

typedef struct uct_iface_params uct_iface_params_t;

typedef struct uct_iface *uct_iface_h;

typedef struct uct_iface_attr uct_iface_attr_t;

typedef struct uct_device_addr uct_device_addr_t;

typedef struct uct_iface_addr uct_iface_addr_t;

typedef ucs_status_t (*uct_am_callback_t)(void *arg, void *data, size_t length, unsigned int flags);

typedef struct uct_ep_params uct_ep_params_t;

typedef struct uct_ep *uct_ep_h;

typedef struct uct_ep_addr uct_ep_addr_t;

typedef struct uct_md_attr uct_md_attr_t;

typedef void *uct_mem_h;

typedef struct uct_rkey_bundle uct_rkey_bundle_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Succeeds with an empty list. Every other call here that returns a status gives
 * `UCS_ERR_UNSUPPORTED`.
 */
ucs_status_t uct_query_components(uct_component_h **components_p, unsigned int *num_components_p);

/** Ends the use of a list. An empty one holds no memory. */
void uct_release_component_list(uct_component_h *components);

ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t *component_attr);

ucs_status_t uct_md_open(uct_component_h component,
                         const char *md_name,
                         const uct_md_config_t *config,
                         uct_md_h *md_p);

ucs_status_t uct_md_query_tl_resources(uct_md_h md,
                                       uct_tl_resource_desc_t **resources_p,
                                       unsigned int *num_resources_p);

ucs_status_t uct_worker_create(ucs_async_context_t *context,
                               ucs_thread_mode_t thread_mode,
                               uct_worker_h *worker_p);

ucs_status_t uct_md_iface_config_read(uct_md_h md,
                                      const char *tl_name,
                                      const char *env_prefix,
                                      const char *filename,
                                      uct_iface_config_t **config_p);

ucs_status_t uct_iface_open(uct_md_h md,
                            uct_worker_h worker,
                            const uct_iface_params_t *params,
                            const uct_iface_config_t *config,
                            uct_iface_h *iface_p);

ucs_status_t uct_iface_query(uct_iface_h iface, uct_iface_attr_t *iface_attr);

ucs_status_t uct_iface_get_device_address(uct_iface_h iface, uct_device_addr_t *addr);

ucs_status_t uct_iface_get_address(uct_iface_h iface, uct_iface_addr_t *addr);

ucs_status_t uct_iface_set_am_handler(uct_iface_h iface,
                                      uint8_t id,
                                      uct_am_callback_t cb,
                                      void *arg,
                                      uint32_t flags);

ucs_status_t uct_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p);

ucs_status_t uct_ep_get_address(uct_ep_h ep, uct_ep_addr_t *addr);

ucs_status_t uct_ep_connect_to_ep(uct_ep_h ep,
                                  const uct_device_addr_t *dev_addr,
                                  const uct_ep_addr_t *ep_addr);

ucs_status_t uct_md_query(uct_md_h md, uct_md_attr_t *md_attr);

ucs_status_t uct_md_mem_reg(uct_md_h md,
                            void *address,
                            size_t length,
                            unsigned int flags,
                            uct_mem_h *memh_p);

ucs_status_t uct_md_mem_dereg(uct_md_h md, uct_mem_h memh);

ucs_status_t uct_md_config_read(uct_component_h component,
                                const char *env_prefix,
                                const char *filename,
                                uct_md_config_t **config_p);

ucs_status_t uct_md_mkey_pack(uct_md_h md, uct_mem_h memh, void *rkey_buffer);

ucs_status_t uct_rkey_unpack(uct_component_h component,
                             const void *rkey_buffer,
                             uct_rkey_bundle_t *rkey_ob);

ucs_status_t uct_rkey_release(uct_component_h component, const uct_rkey_bundle_t *rkey_ob);

void uct_md_close(uct_md_h md);

void uct_release_tl_resource_list(uct_tl_resource_desc_t *resources);

void uct_worker_destroy(uct_worker_h worker);

void uct_config_release(void *config);

void uct_iface_close(uct_iface_h iface);

void uct_ep_destroy(uct_ep_h ep);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
