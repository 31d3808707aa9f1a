/* SPDX-License-Identifier: MPL-2.0 */
/* Runs its own kernel on the frames of a pipeline, in its own context: white frames come out black.
 *
 *   make -C examples && examples/build/invert examples/build/invert.ptx */
#include <gstrscuda-kernel.h>
#include <gstrscuda.h>

/* From cuda.h, so that the example builds with no toolkit. */
int cuInit(unsigned flags);
int cuCtxCreate_v2(void **context, unsigned flags, int device);
int cuCtxPushCurrent_v2(void *context);
int cuCtxPopCurrent_v2(void **context);
int cuStreamCreate(void **stream, unsigned flags);
int cuModuleLoadData(void **module, const void *image);
int cuModuleGetFunction(void **function, void *module, const char *name);
int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared, void *stream, void **arguments, void **extra);
enum { CU_STREAM_NON_BLOCKING = 1 };

static GError *error;
static void *context, *stream, *kernel;
static int black_frames;

#define CHECK(condition) \
  if (!(condition)) g_printerr("%s failed. %s\n", #condition, error ? error->message : ""), exit(1)

static GstPadProbeReturn invert(GstPad *pad, GstPadProbeInfo *info, gpointer) {
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(pad);
  info->data = gst_buffer_make_writable(info->data);
  g_autoptr(GstRsCudaFrame) frame = gst_rs_cuda_frame_new(info->data, caps, GST_MAP_READWRITE, &error);
  CHECK(frame);
  const GstRsCudaPlane *plane = gst_rs_cuda_frame_get_plane(frame, 0);
  const GstRsCudaKernelPlane rows = {(unsigned char *)plane->address, plane->stride, plane->row_bytes, plane->rows};
  GstRsCudaKernelFrame argument = {.width = rows.row_bytes, .height = rows.rows, .n_planes = 1, .input = {rows}, .output = {rows}};

  /* Nothing here waits for the GPU: cudadownload's copy is queued behind the kernel. */
  CHECK(gst_rs_cuda_frame_acquire(frame, stream, &error));
  CHECK(!cuCtxPushCurrent_v2(context));
  CHECK(!cuLaunchKernel(kernel, (rows.row_bytes + 31) / 32, (rows.rows + 7) / 8, 1, 32, 8, 1, 0, stream, (void *[]){&argument}, NULL));
  CHECK(!cuCtxPopCurrent_v2(&(void *){NULL}));
  CHECK(gst_rs_cuda_frame_release(frame, stream, &error));
  return GST_PAD_PROBE_OK;
}

static void count_if_black(GstElement *, GstBuffer *buffer, GstPad *, gpointer) {
  static const guint8 black[320 * 240 * 3];
  black_frames += gst_buffer_memcmp(buffer, 0, black, sizeof black) == 0;
}

int main(int argc, char **argv) {
  g_autofree char *ptx = NULL;
  void *module;
  CHECK(argc == 2 && g_file_get_contents(argv[1], &ptx, NULL, &error));
  CHECK(!cuInit(0) && !cuCtxCreate_v2(&context, 0, 0) && !cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  CHECK(!cuModuleLoadData(&module, ptx) && !cuModuleGetFunction(&kernel, module, "invert"));

  CHECK(gst_rs_cuda_register(&error));
  g_autoptr(GstElement) pipeline = gst_parse_launch(
      "videotestsrc num-buffers=10 pattern=white ! video/x-raw,format=RGB,width=320,height=240 ! cudaupload name=upload"
      " ! video/x-raw(memory:CUDAMemory) ! cudadownload ! video/x-raw ! fakesink name=sink signal-handoffs=true",
      &error);
  CHECK(!error);
  g_autoptr(GstContext) shared = gst_rs_cuda_context_new(context, &error);
  CHECK(shared);
  gst_element_set_context(pipeline, shared);

  g_autoptr(GstElement) upload = gst_bin_get_by_name(GST_BIN(pipeline), "upload");
  g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
  g_autoptr(GstPad) pad = gst_element_get_static_pad(upload, "src");
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, invert, NULL, NULL);
  g_signal_connect(sink, "handoff", G_CALLBACK(count_if_black), NULL);

  gst_element_set_state(pipeline, GST_STATE_PLAYING);
  g_autoptr(GstMessage) end =
      gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline), GST_CLOCK_TIME_NONE, GST_MESSAGE_EOS | GST_MESSAGE_ERROR);
  if (GST_MESSAGE_TYPE(end) == GST_MESSAGE_ERROR) gst_message_parse_error(end, &error, NULL);
  gst_element_set_state(pipeline, GST_STATE_NULL);
  CHECK(!error);
  g_print("%d of 10 white frames came out black\n", black_frames);
  return black_frames != 10;
}
