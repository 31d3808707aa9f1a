/* SPDX-License-Identifier: MPL-2.0 */
/* Exchanges frames with another graphics API, through its exported memory and semaphores.
 *
 * Threads and errors are as in gstrscuda.h. A descriptor is an opaque one, as
 * VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT gives, and always stays its owner's to close. A semaphore argument may
 * be NULL, and a binary semaphore ignores its value. The functions that free take NULL too. */
#ifndef GST_RS_CUDA_EXTERNAL_H
#define GST_RS_CUDA_EXTERNAL_H

#include "gstrscuda.h"

G_BEGIN_DECLS

/* Equals deviceUUID of the Vulkan device that can share memory with this context. */
gboolean gst_rs_cuda_context_get_uuid(const GstContext *context, guint8 uuid[16], GError **error);

typedef struct _GstRsCudaSemaphore GstRsCudaSemaphore;

GstRsCudaSemaphore *gst_rs_cuda_semaphore_new(const GstContext *context, gint fd, gboolean timeline, GError **error);
/* The last of a semaphore's users to go sleeps until its waits and signals are over. */
void gst_rs_cuda_semaphore_free(GstRsCudaSemaphore *semaphore);

typedef enum {
  GST_RS_CUDA_REGION_DEDICATED = 1,        /* allocated for one buffer or image */
  GST_RS_CUDA_REGION_COLOR_ATTACHMENT = 2, /* an image that was created with that usage */
} GstRsCudaRegionFlags;

/* A place in an allocation that another API has exported. */
typedef struct {
  gint fd;
  guint flags;    /* of GstRsCudaRegionFlags */
  guint64 size;   /* of the whole allocation */
  guint64 offset; /* where the frame starts */
} GstRsCudaRegion;

/* Another API's memory, which holds a frame of video. Its buffers may outlive it. */
typedef struct _GstRsCudaExternalMemory GstRsCudaExternalMemory;

/* Rows of pixels, which are read with no copy. Each plane has an offset from the region's, and a stride. */
GstRsCudaExternalMemory *gst_rs_cuda_external_memory_new_linear(const GstContext *context, const GstRsCudaRegion *region,
                                                                const GstCaps *caps, const gsize *offsets,
                                                                const gsize *strides, guint n_planes, GError **error);
/* A 2D image with optimal tiling, one level and one layer. Each frame is a copy on the device. */
GstRsCudaExternalMemory *gst_rs_cuda_external_memory_new_image(const GstContext *context, const GstRsCudaRegion *region,
                                                               const GstCaps *caps, GError **error);
void gst_rs_cuda_external_memory_free(GstRsCudaExternalMemory *memory);

/* A buffer, for appsrc, with what the memory holds once `ready` is signalled. `done` is signalled when the memory may
 * be written again. The CPU waits for neither.
 *
 * Submit the other API's signal of `ready` before this call, and its wait for `done` after the function below has
 * returned TRUE. Until then, linear memory gives no other frame. */
GstBuffer *gst_rs_cuda_external_memory_get_frame(const GstRsCudaExternalMemory *memory, const GstRsCudaSemaphore *ready,
                                                 guint64 ready_value, const GstRsCudaSemaphore *done, guint64 done_value,
                                                 GError **error);
/* Sleeps until the pipeline has let the last frame go and its `done` signal is queued, which takes no wait for the
 * GPU. FALSE with no error means that `timeout` passed first. */
gboolean gst_rs_cuda_external_memory_wait_returned(const GstRsCudaExternalMemory *memory, GstClockTime timeout,
                                                   GError **error);

/* Answers a writable allocation query with a pool whose frames can be exported. */
gboolean gst_rs_cuda_context_offer_exportable_pool(const GstContext *context, GstQuery *query, GError **error);

/* A frame of ours for another API to read. It holds a reference to its buffer. */
typedef struct _GstRsCudaExport GstRsCudaExport;

/* `ready` is signalled when the frame is complete; without it, this call sleeps until then. */
GstRsCudaExport *gst_rs_cuda_export_new(GstBuffer *buffer, const GstCaps *caps, const GstRsCudaSemaphore *ready,
                                        guint64 ready_value, GError **error);
/* The descriptor and the size of the whole allocation. Vulkan's import takes a descriptor over: give it a duplicate. */
gint gst_rs_cuda_export_get_fd(const GstRsCudaExport *frame);
guint64 gst_rs_cuda_export_get_size(const GstRsCudaExport *frame);
/* The same for every frame in this allocation, and for no other: the key for a cache of imports. */
guint64 gst_rs_cuda_export_get_id(const GstRsCudaExport *frame);
/* FALSE past the last plane. `offset` and `stride` may be NULL. */
gboolean gst_rs_cuda_export_get_plane(const GstRsCudaExport *frame, guint index, gsize *offset, gsize *stride);
/* Frees `frame`, even on failure. Whatever writes its memory next waits on the GPU for `done`, whose signal the other
 * API has submitted. Without `done`, the other API must have finished. */
gboolean gst_rs_cuda_export_release(GstRsCudaExport *frame, const GstRsCudaSemaphore *done, guint64 done_value,
                                    GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstRsCudaSemaphore, gst_rs_cuda_semaphore_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstRsCudaExternalMemory, gst_rs_cuda_external_memory_free)

G_END_DECLS

#endif
